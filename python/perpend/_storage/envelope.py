"""The outer layer of a saved file: its name, version, checksum and limits."""

import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from perpend._base.atomic_write import atomic_write
from perpend._base.errors import InputError
from perpend._base.saved_values import Damage, Section, expect
from perpend._storage.migrations import VERSION, migrate

MAX_BYTES = 2**30
#: A parsed value can take 25 times the room of its text, so their number has a limit too.
MAX_VALUES = 20_000_000


class Format(NamedTuple):
    """A kind of file. Its contents are the member `key`, and its name is ``perpend-`` and that."""

    key: str
    version: int
    #: Brings contents of the given version up to the current one.
    migrate: Callable[[dict[str, Any], int], dict[str, Any]] = lambda contents, _: contents

    @property
    def name(self) -> str:
        """What the member ``format`` says."""
        return f"perpend-{self.key}"


MODEL = Format("model", VERSION, migrate)
ACCUMULATOR = Format("accumulator", 1)


def seal(body: dict[str, Any], kind: Format = MODEL) -> bytes:
    """The contents of the file that holds a model or an accumulator."""
    whole = {"format": kind.name, "version": kind.version, "sha256": _checksum(body)}
    return json.dumps(whole | {kind.key: body}, allow_nan=False).encode() + b"\n"


def write_sealed(body: dict[str, Any], kind: Format, path: str | os.PathLike[str]) -> None:
    """Write a file that is within the limits, or leave whatever is at `path` as it was."""
    contents = seal(body, kind)
    check_limits(contents, f"the {kind.key}")
    with atomic_write(path) as stream:
        stream.write(contents)


def unseal(contents: bytes, name: str) -> tuple[Format, Section]:
    """What the contents of a file hold, if it is as it was written, in the current format."""
    check_limits(contents, name)
    whole = json.loads(contents, parse_constant=_refuse_constant)
    found = whole.get("format") if type(whole) is dict else None
    kind = next((each for each in (MODEL, ACCUMULATOR) if each.name == found), None)
    if kind is None:
        raise InputError(
            f"{name} is not a saved model: give a file that Fit.save or Accumulator.save wrote"
        )
    outer = Section(whole, "file")
    if (version := outer.count("version", 1)) > kind.version:
        raise InputError(
            f"{name} has format version {version}, which is newer than this release of perpend "
            f"reads (version {kind.version}): upgrade perpend"
        )
    expect(outer["sha256"] == _checksum(outer[kind.key]), "the checksum to match the contents")
    return kind, Section(kind.migrate(outer.typed(kind.key, dict), version), kind.key)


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


def _checksum(body: Any) -> str:
    """It is taken of a canonical form, so that indentation and line endings may change."""
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _refuse_constant(word: str) -> NoReturn:
    raise Damage(f"{word} is not JSON")
