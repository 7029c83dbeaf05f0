"""Writes a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from perpend._base.checks import file_name


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of `path` only if the block ends without an error.

    As with `open`, a link is followed, an old file keeps its permissions, and a new one gets the
    usual ones.
    """
    name = file_name(path)
    exists = os.path.exists(name)
    if not os.path.basename(name) or (exists and not os.path.isfile(name)):
        # A device or a pipe must stay what it is, and a folder gets the system's own error.
        with open(name, "wb") as stream:
            yield stream
        return
    if exists and not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    target = os.path.realpath(name)
    # The files of `tempfile` are private to their owner, whatever the umask allows.
    draft = os.path.join(os.path.dirname(target), f".perpend-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if exists:
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, name) from error
        raise
    finally:
        with suppress(OSError):
            os.remove(draft)


def _replace(draft: str, target: str) -> None:
    try:
        os.replace(draft, target)
    except PermissionError as error:
        if os.name != "nt":
            raise
        reason = "Windows cannot replace a file that is open: close it, or choose another name"
        raise PermissionError(error.errno, reason, draft) from error
