"""The report, as one HTML page."""

import base64
from typing import NamedTuple

from markupsafe import Markup

from perpend._diagnostics.finding import FINDINGS_STYLE, Findings, findings_html
from perpend._report.chart import Chart
from perpend._report.digest import Digest
from perpend._report.summary import SUMMARY_STYLE, short_title, summary_html
from perpend._table.display import printable
from perpend._table.html import TABLE_STYLE, table_html, template
from perpend._table.table import Table

#: Longer tables show only their ends, which bounds the size of the page.
_MOST_COEFFICIENTS, _MOST_ROWS = 2_000, 200


class Picture(NamedTuple):
    """A chart, and how to read it."""

    chart: Chart
    caption: str


class Report(NamedTuple):
    """The contents of a report, not yet formatted."""

    digest: Digest
    findings: Findings | None
    tables_heading: str
    tables: list[Table]
    pictures: list[Picture]
    checks: Table | None
    conventions: dict[str, str]
    #: Each reason for leaving parts out, with the names of those parts.
    omissions: dict[str, list[str]]
    version: str


_STYLE = """
:root { color-scheme: light; }
body { margin: 0 auto; padding: 1.5em 1em 3em; max-width: 60em; color: #1d242b; background: #fff;
  font: 15px/1.45 -apple-system, "Segoe UI", Helvetica, Arial, sans-serif;
  overflow-wrap: break-word; }
h1 { font-size: 1.45em; line-height: 1.25; margin: 0; }
h2 { font-size: 1.15em; margin: 1.7em 0 0.6em; padding-bottom: 0.2em;
  border-bottom: 1px solid #d5dae0; }
figcaption, footer { color: #59626c; }
footer { margin-top: 2.5em; font-size: 0.85em; }
#findings > div { max-width: none; }
.perpend-findings section { background: #f6f7f9; padding: 0.35em 0.9em; }
.tables { display: flex; flex-wrap: wrap; gap: 0.3em 3em; align-items: start; }
.tables > * { max-width: 100%; }
.tables p { width: 0; min-width: 100%; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21em, 100%), 1fr));
  gap: 1.5em 2em; }
figure { margin: 0; }
img { display: block; width: 100%; }
figcaption { font-size: 0.88em; padding: 0 0.5em; }
.conventions { display: grid; grid-template-columns: 9em minmax(0, 1fr); gap: 0.35em 1em; }
.conventions dt { font-weight: 600; }
.conventions dd { margin: 0; }
@media (max-width: 34em) {
  body { font-size: 14px; }
  table { font-size: 0.85em; }
  .perpend-table table tr > * { padding: 0.2em 0.4em; }
  .conventions { display: block; }
  .conventions dd { margin-bottom: 0.5em; }
}
@media print {
  @page { margin: 16mm; }
  body { max-width: none; padding: 0; font-size: 9.5pt; }
  h2, caption { break-after: avoid; }
  figure, tr, .tables > *, #checks, #conventions { break-inside: avoid; }
  .perpend-table { overflow: visible; }
  .perpend-table table tr > .long { min-width: 8em; }
  .figures { grid-template-columns: 1fr 1fr; }
}
"""

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>{{ style }}</style>
</head>
<body>
<h1>{{ title }}</h1>
{% if findings %}
<section id="findings">
<h2>Findings</h2>
{{ findings }}
</section>
{% endif %}
<section id="summary">
<h2>Summary</h2>
{{ summary }}
</section>
{% if tables %}
<section id="tables">
<h2>{{ report.tables_heading }}</h2>
<div class="tables">{% for table in tables %}{{ table }}{% endfor %}</div>
</section>
{% endif %}
{% if figures %}
<section id="plots">
<h2>Plots</h2>
<div class="figures">
{% for picture, source in figures %}
<figure><img alt="{{ picture.chart.title }}" src="{{ source }}">
<figcaption>{{ picture.caption }}</figcaption></figure>
{% endfor %}
</div>
</section>
{% endif %}
{% if checks %}
<section id="checks">
<h2>Checks</h2>
{{ checks }}
</section>
{% endif %}
{% if report.omissions %}
<section id="omissions">
<h2>Left out</h2>
<ul>
{% for reason, parts in report.omissions.items() %}
<li><b>{{ parts | join(", ") }}:</b> {{ printable(reason) }}.</li>
{% endfor %}
</ul>
</section>
{% endif %}
<section id="conventions">
<h2>Conventions</h2>
<dl class="conventions">
{% for topic, rule in report.conventions.items() %}
<dt>{{ topic }}</dt><dd>{{ printable(rule) }}</dd>
{% endfor %}
</dl>
</section>
<footer>Made by perpend {{ report.version }}.</footer>
</body>
</html>
"""


def report_html(report: Report) -> str:
    """Render a page that needs no other file. Pictures need matplotlib."""
    return template(_PAGE).render(
        report=report,
        title=short_title(report.digest),
        style=Markup("".join([TABLE_STYLE, SUMMARY_STYLE, FINDINGS_STYLE, _STYLE])),
        findings=None if report.findings is None else findings_html(report.findings),
        summary=summary_html(report.digest, max_rows=_MOST_COEFFICIENTS),
        tables=[table_html(table, max_rows=_MOST_ROWS) for table in report.tables],
        figures=[(picture, _data_url(picture.chart)) for picture in report.pictures],
        checks=None if report.checks is None else table_html(report.checks),
        printable=printable,
    )


def _data_url(chart: Chart) -> str:
    from perpend._report.drawing import chart_svg

    return "data:image/svg+xml;base64," + base64.b64encode(chart_svg(chart)).decode("ascii")
