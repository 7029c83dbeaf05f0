import os

import pytest

from perpend._base.atomic_write import atomic_write


def test_a_file_that_is_open_is_replaced_or_kept_whole(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b"old")
    with path.open("rb") as reader:
        if os.name == "nt":
            with pytest.raises(PermissionError, match=r"close it.*table\.csv"), atomic_write(path):
                pass
        else:
            with atomic_write(path) as stream:
                stream.write(b"new")
        assert reader.read() == b"old"
    assert path.read_bytes() == (b"old" if os.name == "nt" else b"new")
    assert list(tmp_path.iterdir()) == [path]


def test_a_name_that_ends_in_a_slash_makes_no_file(tmp_path):
    with pytest.raises(OSError), atomic_write(f"{tmp_path}/absent/"):
        pass
    assert not list(tmp_path.iterdir())
