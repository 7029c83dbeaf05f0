"""The summary of a fit, as text and as HTML."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING

from perpend._base.frozen import Frozen
from perpend._report.digest import Digest
from perpend._table.display import WIDTH, cut_middle, display_width, pad, printable, wrap
from perpend._table.grid import Column
from perpend._table.numbers import format_number
from perpend._table.text import table_text

if TYPE_CHECKING:
    from markupsafe import Markup

#: Include once in a page, after `TABLE_STYLE`.
SUMMARY_STYLE = """
.perpend-summary { max-width: 60em; overflow-wrap: break-word; }
.perpend-summary dl { display: grid; grid-template-columns: max-content minmax(0, auto);
  justify-content: start; align-content: start; gap: 0.15em 1.2em; margin: 0.5em 0; }
.perpend-summary dl > dt, .perpend-summary dl > dd { float: none; width: auto; margin: 0;
  padding: 0; font-weight: normal; }
.perpend-summary dt { opacity: 0.75; }
.perpend-summary .measures { display: flex; flex-wrap: wrap; gap: 0 3em; }
.perpend-summary .measures dd { text-align: right; font-variant-numeric: tabular-nums; }
.perpend-summary .note { margin: 0.5em 0; padding-left: 0.7em; border-left: 3px solid #d98e04; }
@media screen { .perpend-summary .perpend-table { max-height: 80em; overflow-y: auto; } }
"""

_HTML = """\
{% macro facts(pairs) %}
<dl>{% for name, fact in pairs.items() %}<dt>{{ name }}</dt><dd>{{ fact }}</dd>{% endfor %}</dl>
{% endmacro %}
<div class="perpend-summary tex2jax_ignore mathjax_ignore">
{% if title %}
<p><b>{{ title }}</b></p>
{% endif %}
{{ facts(setup) }}
{{ table }}
<div class="measures">
{% for group in measures %}{{ facts(group) }}{% endfor %}
</div>
{% if overall %}
{{ facts(overall) }}
{% endif %}
{% for note in notes %}
<p class="note">{{ note }}</p>
{% endfor %}
</div>"""


class Summary(Frozen):
    """A fit's summary. Printing it gives text, and a notebook shows it as HTML."""

    digest: Digest

    def __init__(self, digest: Digest) -> None:
        self.__dict__["digest"] = digest

    def __repr__(self) -> str:
        digest = self.digest
        sections = [
            wrap(short_title(digest), WIDTH) + _fact_lines(digest.setup),
            [table_text(digest.coefficients)] if len(digest.coefficients.index) else [],
            _side_by_side(_measures(digest)),
            _fact_lines(_overall(digest)),
            *(wrap(note, WIDTH) for note in digest.notes),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def __contains__(self, text: str) -> bool:
        # A phrase counts even where it is broken over two lines.
        return " ".join(text.split()) in " ".join(str(self).split())

    def _repr_html_(self) -> str:
        from perpend._table.html import TABLE_STYLE

        body = summary_html(self.digest, short_title(self.digest))
        return f"<style>{TABLE_STYLE}{SUMMARY_STYLE}</style>\n{body}"


def short_title(digest: Digest) -> str:
    """The title, without the middle of a formula that would fill the screen."""
    return cut_middle(printable(" ".join(digest.title.split())), 3 * WIDTH - 20)


def summary_html(digest: Digest, title: str = "", max_rows: int | None = None) -> Markup:
    """Render a summary, without its styles."""
    from markupsafe import Markup

    from perpend._table.html import table_html, template

    table = digest.coefficients
    html = template(_HTML).render(
        title=title,
        setup={name: printable(fact) for name, fact in digest.setup.items()},
        table=table_html(table, max_rows=max_rows) if len(table.index) else "",
        measures=_measures(digest),
        overall=_overall(digest),
        notes=map(printable, digest.notes),
    )
    return Markup(html)


def _measures(digest: Digest) -> list[dict[str, str]]:
    return [{name: _measure(name, v) for name, v in group.items()} for group in digest.statistics]


def _measure(name: str, value: float) -> str:
    # Likelihoods are compared by their differences, so large ones keep their decimals.
    is_likelihood = name in ("Log-likelihood", "AIC", "BIC")
    return f"{value:.2f}" if is_likelihood and abs(value) < 1e15 else format_number(value)


def _overall(digest: Digest) -> dict[str, str]:
    tests = {"Overall test": digest.overall_test, "Goodness of fit": digest.goodness_of_fit}
    return {name: printable(test) for name, test in tests.items() if test}


def _fact_lines(facts: Mapping[str, str]) -> list[str]:
    """Each name, with its text wrapped in a column to the right."""
    indent = max(map(display_width, facts), default=0) + 2
    return [
        pad("" if position else name, indent) + line
        for name, fact in facts.items()
        for position, line in enumerate(wrap(fact, WIDTH - indent))
    ]


def _side_by_side(groups: list[dict[str, str]]) -> list[str]:
    """Set short lists of numbers side by side. If they are too wide, the last goes below."""
    blocks = [_number_lines(group) for group in groups]
    gap = "    "
    below = blocks.pop() if len(gap.join(block[0] for block in blocks)) > WIDTH else []
    rows = zip_longest(*blocks, fillvalue="")
    return [line.rstrip() for line in (*map(gap.join, rows), *below)]


def _number_lines(group: Mapping[str, str]) -> list[str]:
    cells = Column("", list(group.values()), is_numeric=True).aligned_cells()
    left, right = max(map(len, group)), max(map(len, cells))
    return [f"{name:<{left}}  {cell:>{right}}" for name, cell in zip(group, cells, strict=True)]
