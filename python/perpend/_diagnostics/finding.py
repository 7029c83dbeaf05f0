"""The faults that a diagnosis finds, and their text and HTML forms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, overload

from perpend._base.frozen import Frozen
from perpend._base.wording import abridged, listed
from perpend._table.display import WIDTH, printable, wrap

if TYPE_CHECKING:
    from markupsafe import Markup

Severity: TypeAlias = Literal["serious", "warning", "note"]

#: The significance level of each check. Together they pass about 95% of clean data sets.
ALPHA = 0.01

_MOST_NAMES = 10
_INDENT = 14

#: The CSS, needed once in a page. It colours only the borders, to suit light and dark notebooks.
FINDINGS_STYLE = """
.perpend-findings { max-width: 56em; overflow-wrap: anywhere; }
.perpend-findings section { border-left: 4px solid #8a94a0; margin: 0.9em 0; padding: 0.1em 0.9em;
  break-inside: avoid; }
.perpend-findings section.serious { border-color: #d1392e; }
.perpend-findings section.warning { border-color: #e09b1b; }
.perpend-findings p { margin: 0.3em 0; }
.perpend-findings small { text-transform: uppercase; letter-spacing: 0.05em; margin-left: 0.5em; }
"""

_HTML = """\
<div class="perpend-findings tex2jax_ignore mathjax_ignore">
<p>{{ headline }}</p>
{% for severity, title, details in findings %}
<section class="{{ severity }}">
<p><b>{{ title }}</b> <small>{{ severity }}</small></p>
{% for name, text in details %}
<p><i>{{ name }}:</i> {{ text }}</p>
{% endfor %}
</section>
{% endfor %}
{% for line in skipped %}
<p>{{ line }}</p>
{% endfor %}
</div>"""


@dataclass(frozen=True)
class Finding:
    """A fault of a fit, with its evidence and what to do about it.

    Attributes
    ----------
    kind
        ``"perfect_fit"``, ``"missing_intercept"``, ``"nonlinearity"``, ``"influence"``,
        ``"outlier"``, ``"leverage"``, ``"panel"``, ``"dependence"``, ``"few_clusters"``,
        ``"serial_correlation"``, ``"heteroskedasticity"``, ``"noise_level"``, ``"aliasing"``,
        ``"collinearity"`` or ``"non_normality"``.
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
        lines = wrap(f"[{self.severity}] {self.title}", WIDTH)
        for name, text in _details(self):
            for number, line in enumerate(wrap(text, WIDTH - _INDENT)):
                lines.append(("" if number else f"    {name}").ljust(_INDENT) + line)
        return "\n".join(lines)


class Skipped(NamedTuple):
    """The kinds of finding that could not be checked, and the reason."""

    kinds: tuple[str, ...]
    reason: str


class Findings(Frozen, Sequence[Finding]):
    """What `Fit.diagnose` found, most important first. It is empty if no check found a fault.

    Printing it gives text, and a notebook shows it as HTML.

    Attributes
    ----------
    skipped
        The checks that could not be made, each with ``kinds`` and a ``reason``.
    checked
        The kinds of finding that were looked for.
    categories
        The names of the categories within which dependence was sought.
    """

    _found: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    # The defaults serve pickles that were made without these.
    checked: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def __init__(
        self,
        found: Iterable[Finding],
        skipped: Iterable[Skipped] = (),
        checked: Iterable[str] = (),
        categories: Iterable[str] = (),
    ) -> None:
        self.__dict__.update(_found=tuple(found), skipped=tuple(skipped))
        self.__dict__.update(checked=tuple(checked), categories=tuple(categories))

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
        skipped = ["\n".join(wrap(line, WIDTH)) for line in _skipped(self)]
        return "\n\n".join(["\n".join(wrap(_headline(self), WIDTH)), *map(str, self), *skipped])

    def _repr_html_(self) -> str:
        return f"<style>{FINDINGS_STYLE}</style>\n{findings_html(self)}"


def p_text(p: float) -> str:
    """Format a p-value. A tiny one is shown as a bound, since the tests are approximate."""
    return "p < 1e-10" if p < 1e-10 else f"p = {p:.2g}"


def findings_html(findings: Findings) -> Markup:
    """Render the findings, without `FINDINGS_STYLE`. Another template can include the result."""
    from markupsafe import Markup

    from perpend._table.html import template

    shown = [(each.severity, printable(each.title), _details(each)) for each in findings]
    return Markup(
        template(_HTML).render(
            headline=_headline(findings), findings=shown, skipped=_skipped(findings)
        )
    )


def _headline(findings: Findings) -> str:
    if len(findings) > 1:
        return f"{len(findings)} findings, most important first."
    if findings:
        return "1 finding."
    within = f"dependence within {listed(findings.categories)}"
    kinds = [within if kind == "dependence" else _spelt(kind) for kind in findings.checked]
    return printable(f"No findings. Checked: {', '.join(kinds)}." if kinds else "No findings.")


def _spelt(kind: str) -> str:
    return kind.replace("non_", "non-").replace("_", " ")


def _details(finding: Finding) -> list[tuple[str, str]]:
    details = {
        "Evidence": finding.evidence,
        "Rows": abridged(finding.rows[:_MOST_NAMES], len(finding.rows)),
        "Columns": abridged(finding.columns[:_MOST_NAMES], len(finding.columns)),
        "Remedy": finding.remedy,
    }
    return [(name, printable(text)) for name, text in details.items() if text]


def _skipped(findings: Findings) -> list[str]:
    return [
        printable(f"Not checked ({', '.join(map(_spelt, kinds))}): {reason}.")
        for kinds, reason in findings.skipped
    ]
