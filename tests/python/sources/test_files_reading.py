"""Files of many batches are joined without loss, and are read no more often than a fit needs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perpend
from perpend._sources.files.joining import join_batches
from perpend._sources.files.source import Source


@pytest.mark.parametrize("estimated_rows", [0, 50, 100, 1000])
def test_batches_are_joined_whatever_the_estimate(estimated_rows):
    row = np.arange(100)
    table = pa.table(
        {
            "real": row / 7,
            "narrow": row.astype(np.int16),
            "early null": pa.array(row, mask=row == 0),
            "late null": pa.array(row / 3, mask=row == 70),
            "flag": row % 3 == 0,
            "text": row.astype(str).tolist(),
        }
    )
    batches = table.to_batches(3)
    batches.insert(30, batches[0][:0])
    joined = join_batches(batches, estimated_rows, threads=2)
    assert joined.equals(table)
    assert {column.num_chunks for column in joined.columns} == {1}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("weightless", [0, 250])
def test_looking_at_the_first_chunk_takes_no_read(threads, weightless, tmp_path, monkeypatch):
    data = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 1000)), strict=True))
    data["w"] = 1.0 * (np.arange(1000) >= weightless)
    pq.write_table(pa.table(data), path := tmp_path / "data.parquet")
    reads, batches = [], Source.batches
    monkeypatch.setattr(Source, "batches", lambda *given: reads.append(1) or batches(*given))
    fit = perpend.ols("y ~ x", path, weights="w", chunk_rows=100, threads=threads)
    np.testing.assert_allclose(fit.se, perpend.ols("y ~ x", data, weights="w").se, rtol=1e-13)
    # The sample needs rows that have weight, and so may read past the first chunk.
    assert len(reads) == 2 + bool(weightless)
