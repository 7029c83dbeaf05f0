"""The findings of a diagnosis, as text and as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from perpend._table.display import printable, wrap
from perpend._table.text import WIDTH

if TYPE_CHECKING:
    from markupsafe import Markup

    from perpend._diagnostics.finding import Finding, Findings

_MOST_NAMES = 10
_INDENT = 14

#: Include once in a page. Its only colours are the bars, so that it suits light and dark notebooks.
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


def finding_text(finding: Finding) -> str:
    """Lay one finding out in `WIDTH` cells."""
    lines = wrap(f"[{finding.severity}] {finding.title}", WIDTH)
    for name, text in _details(finding):
        for number, line in enumerate(wrap(text, WIDTH - _INDENT)):
            lines.append(("" if number else f"    {name}").ljust(_INDENT) + line)
    return "\n".join(lines)


def findings_text(findings: Findings) -> str:
    """Lay the findings out in `WIDTH` cells."""
    skipped = ["\n".join(wrap(line, WIDTH)) for line in _skipped(findings)]
    return "\n\n".join([_headline(findings), *map(finding_text, findings), *skipped])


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
    return (
        "No problems found by the checks that could be made."
        if findings.skipped
        else "No problems found."
    )


def _details(finding: Finding) -> list[tuple[str, str]]:
    details = {
        "Evidence": finding.evidence,
        "Rows": _some(finding.rows),
        "Columns": _some(finding.columns),
        "Remedy": finding.remedy,
    }
    return [(name, printable(text)) for name, text in details.items() if text]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _skipped(findings: Findings) -> list[str]:
    return [
        printable(f"Not checked ({', '.join(kinds).replace('_', ' ')}): {reason}.")
        for kinds, reason in findings.skipped
    ]
