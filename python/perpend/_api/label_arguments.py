"""Reads the arguments that give labels: `by`, `absorb`, and what follows a formula's bar."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._data.frames import as_frame
from perpend._data.observations import label_name, numbered_label
from perpend._data.specification import AbsorbedTerm, Specification
from perpend._sources.opening import is_source


def label_variables(given: Any, data: Any, argument: str) -> tuple[Any, ...]:
    """Tell a list of names or of vectors from one vector of labels."""
    if not isinstance(given, (list, tuple)):
        if not hasattr(given, "__len__"):
            raise TypeError(
                f"{argument} must be a column name, a vector of labels or a list of these, "
                f"not {given!r}"
            )
        return (given,)
    if not all(hasattr(each, "__len__") for each in given):
        return (given,)
    names = [each for each in given if isinstance(each, str)]
    if not names:
        several = True
    elif is_source(data):
        # A source's length is not known yet. Labels repeat, and the names of columns do not.
        several = len(set(names)) == len(names)
    elif (frame := as_frame(data, "data")) is None:
        several = np.shape(data)[:1] != (len(given),)
    else:
        several = len(given) != frame.n_rows or all(name in frame for name in names)
    return tuple(given) if several else (given,)


def with_effects(specification: Specification, absorb: Any) -> Specification:
    """Move the sets that follow the formula's bar, and then those of `absorb`, into the roles."""
    formula, sets = specification.formula, list[tuple[Sequence[Any], Sequence[str]]]()
    if formula is not None:
        from perpend._formula.bar import split_at_bar

        formula, written = split_at_bar(formula)
        sets += written
    if absorb is not None:
        sets += [((each,), ()) for each in label_variables(absorb, specification.data, "absorb")]
    effects, effect_slopes, terms = list[Any](), list[str](), list[AbsorbedTerm]()
    taken = {each for labels, _ in sets for each in labels if isinstance(each, str)}
    for labels, slopes in sets:
        positions = tuple(_position(each, effects) for each in labels)
        if isinstance(labels[0], str):
            name = ":".join(map(_quoted, labels))
            name += f"[{', '.join(map(_quoted, slopes))}]" if slopes else ""
        else:
            name = _vector_name(labels[0], len(terms), taken, specification.data)
            taken.add(name)
        for earlier in terms:
            if set(earlier.labels) == set(positions):
                raise InputError(
                    f"the sets of effects {earlier.name!r} and {name!r} have the same levels: "
                    "write the set once, with any slopes in one list, as in firm[t, u]"
                )
        terms.append(
            AbsorbedTerm(name, positions, tuple(_position(each, effect_slopes) for each in slopes))
        )
    roles = specification.roles._replace(effects=tuple(effects), effect_slopes=tuple(effect_slopes))
    return specification._replace(formula=formula, roles=roles, absorbed=tuple(terms))


def _position(variable: Any, variables: list[Any]) -> int:
    """The position of a name or a vector in a list, to which it is added if it is new."""
    for position, known in enumerate(variables):
        both_names = isinstance(known, str) and isinstance(variable, str)
        if known is variable or (both_names and known == variable):
            return position
    variables.append(variable)
    return len(variables) - 1


def _vector_name(vector: Any, position: int, taken: set[str], data: Any) -> str:
    """A vector's own name, unless a prediction would find other labels under it."""
    name = label_name(vector, position)
    frame = None if is_source(data) else as_frame(data, "data")
    if frame is not None and name in frame:
        column = frame[name]
        if name in frame.index_levels:
            is_same = np.array_equal(vector, column)
        else:
            is_like = type(column) is type(vector) and hasattr(vector, "equals")
            is_same = is_like and vector.equals(column)
        if not is_same:
            taken = {*taken, *frame.names, *frame.index_levels}
    while name in taken:
        name, position = numbered_label(position), position + 1
    return name


def _quoted(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"
