"""The summary of a fit, as text and as HTML."""

from perpend._frozen import Frozen
from perpend._present.labels import display_width, pad, wrap
from perpend._present.numbers import format_number
from perpend._present.text import WIDTH, table_text
from perpend._stats.digest import Digest

_HTML = """<style>{{ style }}</style>
<div class="perpend-summary">
<p><b>{{ digest.title }}</b></p>
<p>{% for name, value in digest.setup.items() %}{{ name }}: {{ value }}<br>{% endfor %}</p>
{{ table }}
<p>{% for name, value in statistics %}{{ name }}: {{ value }}<br>{% endfor %}</p>
{% for note in digest.notes %}<p>{{ note }}</p>{% endfor %}
</div>"""


class Summary(Frozen):
    """A fit's summary. Printing it gives text, and a notebook shows it as HTML."""

    digest: Digest

    def __init__(self, digest: Digest) -> None:
        self.__dict__["digest"] = digest

    def __repr__(self) -> str:
        digest = self.digest
        sections = [
            wrap(digest.title, WIDTH) + _facts(list(digest.setup.items())),
            [table_text(digest.coefficients, max_rows=None)],
            _facts(self._statistics()),
            *(wrap(note, WIDTH) for note in digest.notes),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections)

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        from markupsafe import Markup

        from perpend._present.html import TABLE_STYLE, table_html, template

        return template(_HTML).render(
            digest=self.digest,
            style=Markup(TABLE_STYLE),
            table=table_html(self.digest.coefficients, max_rows=None),
            statistics=self._statistics(),
        )

    def _statistics(self) -> list[tuple[str, str]]:
        digest = self.digest
        return [
            ("Intervals", f"{100 * digest.level:g}%"),
            *((name, format_number(value)) for name, value in digest.statistics.items()),
            ("Overall test", digest.overall_test),
        ]


def _facts(facts: list[tuple[str, str]]) -> list[str]:
    indent = max(display_width(name) for name, _ in facts) + 2
    return [
        pad("" if position else name, indent) + line
        for name, value in facts
        for position, line in enumerate(wrap(value, WIDTH - indent))
    ]
