"""Chooses and labels the rows of the table of several fits."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from perpend._data.observations import Encoding
from perpend._data.terms import Term
from perpend._inference.parsing.names import names_of, short_levels, spelling_key
from perpend._report.selection import column_terms, entries_by_term, find_in_each, short_names


def shown_names(
    encodings: Sequence[Encoding], keep: list[str] | None, drop: list[str]
) -> list[str]:
    """The coefficients in the order of `keep`, or else as they come, with each term's together."""
    by_term: dict[str, dict[str, None]] = {}
    for encoding in encodings:
        for term, name in zip(column_terms(encoding), encoding.names, strict=True):
            by_term.setdefault(term, {})[name] = None
    names = (name for own in by_term.values() for name in own)
    dropped = set(_coefficients(encodings, drop, "drop"))
    kept = dict.fromkeys(names if keep is None else _coefficients(encodings, keep, "keep"))
    return [name for name in kept if name not in dropped]


def _coefficients(encodings: Sequence[Encoding], names: list[str], argument: str) -> Iterator[str]:
    for name in names:
        for encoding, match in zip(encodings, find_in_each(encodings, name, argument), strict=True):
            if match is not None and match.kind == "term":
                yield from (encoding.names[column] for column in match.positions)
            elif match is not None:
                yield match.name


def default_labels(encodings: Sequence[Encoding], names: list[str]) -> dict[str, str]:
    """The short name of each coefficient, unless two would then look alike."""
    labels = {name: name for name in names}
    for encoding in encodings:
        pairs = zip(names, short_names(encoding, names), strict=True)
        labels |= {name: short for name, short in pairs if short != name}
    return labels if len(set(labels.values())) == len(labels) else {name: name for name in names}


def chosen_baselines(encoding: Encoding, shown: Collection[str]) -> Iterator[tuple[str, str]]:
    """The variable and the baseline of each shown category whose short name omits its options."""
    for crossing in encoding.crossings() if encoding.formula else ():
        for text, _, levels, at, variable in crossing.factors:
            if at is None or variable is None or short_names(encoding, [text]) == [text]:
                continue
            if any(f"{text}[" in name for name in shown):
                yield variable, short_levels(levels)[at][1:-1]


def effect_sets(encodings: Sequence[Encoding], shown: Collection[str]) -> dict[str, list[bool]]:
    """Whether each fit has each set of effects that some fit absorbs, or has as hidden dummies."""
    held, unlisted = [], dict[str, None]()
    for encoding in encodings:
        own = {each.name: True for each in encoding.absorbed}
        for term in encoding.effect_terms:
            own.setdefault(_set_name(encoding, term), _is_hidden(encoding, term, shown))
        held.append(own)
        unlisted.update((name, None) for name, is_unlisted in own.items() if is_unlisted)
    return {name: [name in own for own in held] for name in unlisted}


def hidden_terms(encoding: Encoding, shown: Collection[str]) -> Iterator[str]:
    """The terms and coefficients that no row of the table speaks of, besides the intercept."""
    if all(name in shown for name in encoding.names):
        return
    effects = encoding.effect_terms
    for term in encoding.terms:
        if not _is_hidden(encoding, term, shown):
            yield from (encoding.names[j] for j in term.columns if encoding.names[j] not in shown)
        elif term not in effects:
            yield term.name


def _is_hidden(encoding: Encoding, term: Term, shown: Collection[str]) -> bool:
    return bool(term.columns) and not any(encoding.names[j] in shown for j in term.columns)


def _set_name(encoding: Encoding, term: Term) -> str:
    """The name that a term of categories would have after the bar: year for C(year)."""
    for _, factors in encoding.crossings():
        if {factor.text for factor in factors} == term.factors:
            return ":".join(factor.variable or factor.text for factor in factors)
    return term.name


class Renaming:
    """The labels of coefficients, terms, responses, sets of effects and cluster variables."""

    def __init__(
        self, encodings: Sequence[Encoding], rename: Mapping[str, str], clusters: Sequence[str]
    ) -> None:
        self._variables: dict[str, str] = {}
        self._of_terms: dict[str, str] = {}
        self._of_coefficients: dict[str, str] = {}
        sets = (each.name for encoding in encodings for each in encoding.absorbed)
        responses = (encoding.response_names[0] for encoding in encodings)
        others = set(map(spelling_key, (*clusters, *sets, *responses))) if rename else set()
        for name, label in rename.items():
            self._variables[spelling_key(name)] = label
            if spelling_key(name) not in others:
                find_in_each(encodings, name, "rename")
            for encoding in encodings:
                self._add(encoding, name, label)

    def coefficient(self, name: str, default: str = "") -> str:
        """The label of a coefficient or a term. A coefficient's own comes before its term's."""
        return self._of_coefficients.get(name, self._of_terms.get(name, default or name))

    def variable(self, name: str) -> str:
        """The label of a response, a set of effects or a cluster variable."""
        return self._variables.get(spelling_key(name), name) if self._variables else name

    def _add(self, encoding: Encoding, name: str, label: str) -> None:
        match = names_of(encoding).find(name)
        if match is None:
            return
        if match.kind != "term":
            self._of_coefficients[match.name] = label
            return
        term = next(term for term in encoding.terms if term.name == match.name)
        self._variables.setdefault(spelling_key(_set_name(encoding, term)), label)
        self._of_terms[term.name] = label
        for entry in entries_by_term(encoding).get(term.name, ()):
            level = entry.level or ", ".join(_suffixes(entry.name, term))
            self._of_terms[entry.name] = f"{label}: {level}"


def _suffixes(name: str, term: Term) -> list[str]:
    """What tells a coefficient from the others of its term: b and 2 in g[T.b]:poly(x, 2)[2]."""
    for factor in sorted(term.factors, key=len, reverse=True):
        name = name.replace(f"{factor}[", "\0")
    return [part[: part.rindex("]")].removeprefix("T.") for part in name.split("\0")[1:]]
