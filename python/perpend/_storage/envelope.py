"""The outer layer of a saved model: its name, version, checksum and limits."""

import hashlib
import json
from typing import Any, NoReturn

from perpend._base.errors import InputError
from perpend._base.saved_values import Damage, Section, expect
from perpend._storage.migrations import VERSION, migrate

FORMAT = "perpend-model"
MAX_BYTES = 2**30
#: A parsed value can take 25 times the room of its text, so their number has a limit too.
MAX_VALUES = 20_000_000


def seal(model: dict[str, Any]) -> bytes:
    """The contents of the file that holds a model."""
    whole = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    return json.dumps(whole, allow_nan=False).encode() + b"\n"


def unseal(contents: bytes, name: str) -> Section:
    """The model in the contents of a file, if it is as it was written, in the current format."""
    check_limits(contents, name)
    whole = json.loads(contents, parse_constant=_refuse_constant)
    if type(whole) is not dict or whole.get("format") != FORMAT:
        raise InputError(f"{name} is not a saved model: give a file that Fit.save wrote")
    outer = Section(whole, "file")
    if (version := outer.count("version", 1)) > VERSION:
        raise InputError(
            f"{name} has format version {version}, which is newer than this release of perpend "
            f"reads (version {VERSION}): upgrade perpend"
        )
    expect(outer["sha256"] == _checksum(outer["model"]), "the checksum to match the contents")
    return Section(migrate(outer.typed("model", dict), version), "model")


def check_bytes(size: int, name: str) -> None:
    """Refuse a file that is too long."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} takes {size:,} bytes, and the limit for a saved model is {MAX_BYTES:,}"
        )


def check_limits(contents: bytes, name: str) -> None:
    """Refuse what would be too costly to parse."""
    check_bytes(len(contents), name)
    if len(contents) > MAX_VALUES and sum(map(contents.count, b",[{")) > MAX_VALUES:
        raise InputError(
            f"{name} has more than {MAX_VALUES:,} JSON values, which is the limit for a saved model"
        )


def _checksum(model: Any) -> str:
    """It is taken of a canonical form, so that indentation and line endings may change."""
    canonical = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _refuse_constant(word: str) -> NoReturn:
    raise Damage(f"{word} is not JSON")
