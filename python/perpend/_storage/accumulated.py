"""The rows of an `Accumulator` as strict JSON, which its file and its pickle both hold."""

from typing import Any

import numpy as np

from perpend._base.saved_values import Section, expect, write_matrix, write_vector
from perpend._data.array_design import ArrayEncoding
from perpend._engine.absent_rows import SummedRows
from perpend._engine.long_sums import LongSums, Products
from perpend._formula.saved import load as load_encoding
from perpend._storage.sample import read_rows, read_weights, write_sample

_PARTS = ("high", "middle", "low")
#: The core scales a chunk whose squares pass 2 ** 400, which leaves room for 2 ** 63 chunks.
_MOST_PRODUCT = 2.0**500
#: No exponent is greater in size, for a column times the root of its weights.
_MOST_EXPONENT = 4096


def write_summed_rows(rows: SummedRows | None) -> dict[str, Any] | None:
    """Describe the rows so far, if there are any."""
    if rows is None:
        return None
    sums = rows.sums
    return {
        "design": rows.encoding.to_dict(),
        "sample": write_sample(rows, sums.weights),
        "products": _write_products(sums.products(weighted=True)),
        "unweighted_products": _write_products(sums.products(weighted=False)),
        "inherited_error": None if sums.inherited is None else write_vector(sums.inherited),
    }


def read_summed_rows(owner: Section, intercept: bool, frequency: bool) -> SummedRows | None:
    """Read and check the member ``rows``."""
    if not owner.has("rows"):
        return None
    saved = owner.section("rows")
    encoding = load_encoding(saved["design"])
    is_plain = isinstance(encoding, ArrayEncoding) and not encoding.absorbed
    expect(is_plain and len(encoding.response_names) == 1, "plain columns and one response")
    expect(encoding.intercept == intercept, "the design's intercept to be that of the options")
    sample, size = saved.section("sample"), len(encoding.names)
    rows, weights = read_rows(sample, encoding, ""), read_weights(sample, frequency, 0)

    def products(key: str) -> Products:
        found = _read_products(saved.section(key), size + (1 if intercept else 2))
        ones = 0 if intercept else -1
        saved.expect((found.parts[0][ones, ones] > 0) == (weights.num_rows > 0), key, "of the rows")
        return found

    unweighted = products("unweighted_products") if saved.has("unweighted_products") else None
    inherited = None
    if saved.has("inherited_error"):
        inherited = saved.vector("inherited_error", size + 1)
        saved.expect((inherited <= _MOST_EXPONENT).all(), "inherited_error", "within range")
    sums = LongSums.from_products(intercept, products("products"), unweighted, weights, inherited)
    return SummedRows(encoding, rows.weighted, rows.counts, sums)


def _write_products(products: Products | None) -> dict[str, Any] | None:
    if products is None:
        return None
    parts = dict(zip(_PARTS, map(write_matrix, products.parts), strict=True))
    return {"exponents": products.exponents.tolist(), **parts}


def _read_products(saved: Section, size: int) -> Products:
    exponents = saved.items("exponents", int)
    in_range = len(exponents) == size and max(map(abs, exponents)) <= _MOST_EXPONENT
    saved.expect(in_range, "exponents", f"{size} small numbers")
    high, middle, low = (saved.matrix(part, size, size, _MOST_PRODUCT) for part in _PARTS)
    saved.expect((np.diagonal(high) >= 0).all(), "high", "a matrix of products")
    norms = np.sqrt(np.diagonal(high))
    # A square can underflow where its column's products with the others do not.
    bounds = 2 * np.outer(norms + 2.0**-500, norms + 2.0**-500)
    for name, part in zip(_PARTS, (high, middle, low), strict=True):
        saved.expect((np.abs(part) <= bounds).all(), name, "a matrix of products")
    return Products((high, middle, low), np.array(exponents))
