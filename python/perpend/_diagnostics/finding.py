"""One thing that is wrong with a fit, and the list of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, overload

from perpend._base.frozen import Frozen

Severity: TypeAlias = Literal["serious", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """A fault of a fit, with its evidence and what to do about it.

    Attributes
    ----------
    kind
        ``"perfect_fit"``, ``"missing_intercept"``, ``"nonlinearity"``, ``"influence"``,
        ``"outlier"``, ``"leverage"``, ``"serial_correlation"``, ``"heteroskedasticity"``,
        ``"noise_level"``, ``"aliasing"``, ``"collinearity"`` or ``"non_normality"``.
    severity
        ``"serious"`` if the results are likely to mislead, ``"warning"`` if they may, and
        ``"note"`` if the fault does little harm or the fit allows for it.
    title, evidence, remedy
        Plain text.
    rows
        The labels of the rows concerned, worst first: those of a pandas index, or else positions.
    columns
        The names of the columns or terms concerned.
    positions
        Where `rows` are in the input, from 0.
    """

    kind: str
    severity: Severity
    title: str
    evidence: str
    remedy: str
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    positions: tuple[int, ...] = ()

    def __str__(self) -> str:
        from perpend._diagnostics.rendering import finding_text

        return finding_text(self)


class Skipped(NamedTuple):
    """Checks that could not be made, by the kinds of finding that they give, and why."""

    kinds: tuple[str, ...]
    reason: str


class Findings(Frozen, Sequence[Finding]):
    """What `Fit.diagnose` found, most important first. It is empty if nothing is wrong.

    Printing it gives text, and a notebook shows it as HTML.

    Attributes
    ----------
    skipped
        The checks that could not be made, each with ``kinds`` and a ``reason``.
    """

    _found: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]

    def __init__(self, found: Iterable[Finding], skipped: Iterable[Skipped] = ()) -> None:
        self.__dict__.update(_found=tuple(found), skipped=tuple(skipped))

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kind of each finding."""
        return tuple(finding.kind for finding in self._found)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Finding, ...]: ...
    def __getitem__(self, index: int | slice) -> Finding | tuple[Finding, ...]:
        return self._found[index]

    def __len__(self) -> int:
        return len(self._found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Findings) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((self._found, self.skipped))

    def __repr__(self) -> str:
        from perpend._diagnostics.rendering import findings_text

        return findings_text(self)

    def _repr_html_(self) -> str:
        from perpend._diagnostics.rendering import FINDINGS_STYLE, findings_html

        return f"<style>{FINDINGS_STYLE}</style>\n{findings_html(self)}"
