"""The files that a command reads and writes."""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import fields
from typing import BinaryIO

from perpend._base.errors import InputError
from perpend._sources.files.options import File
from perpend._sources.files.paths import matching_files


def data_file(arguments: Namespace) -> File:
    """DATA with its options. Each field of `File` has a flag of the same name."""
    options = {option.name: getattr(arguments, option.name) for option in fields(File)[1:]}
    return File(arguments.data, **options)


def standard_output() -> BinaryIO:
    """A buffered stream. Under ``python -u``, `sys.stdout` drops the rest of a partial write."""
    return open(sys.stdout.fileno(), "wb", closefd=False)


def check_outputs(outputs: Mapping[str, str | None], data: str, *inputs: str) -> None:
    """Before any work, refuse an output that cannot be written or that would destroy a file.

    `outputs` maps each flag to its path, or to None if the flag was not given.
    """
    taken = dict.fromkeys([*matching_files(data), *inputs], "the input")
    for option, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            if _is_same(path, other):
                raise InputError(f"{option} {path} would overwrite {role}: choose another path")
        if problem := _why_unwritable(path):
            raise InputError(f"{option} {path} cannot be written: {problem}")
        taken[path] = f"the file of {option}"


def _is_same(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def _why_unwritable(path: str) -> str:
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.path.basename(path):
        return "give the name of a file, not of a folder"
    if not os.path.exists(path) and not os.path.isdir(folder):
        return "its folder does not exist"
    return "" if os.access(path if os.path.exists(path) else folder, os.W_OK) else "no permission"
