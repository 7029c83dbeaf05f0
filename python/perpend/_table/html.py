"""Tables as HTML."""

from functools import cache

import jinja2
from markupsafe import Markup

from perpend._table.grid import Contents, format_table

#: Include once in a page. It sets no colours, so that it suits light and dark notebooks.
TABLE_STYLE = Markup("""
.perpend-table { overflow-x: auto; margin: 0.75em 0; }
.perpend-table table { border-collapse: collapse; table-layout: auto; margin: 0;
  border-top: 2px solid; border-bottom: 2px solid; }
.perpend-table caption { caption-side: top; text-align: left; font-weight: 600; padding: 0.3em 0;
  color: inherit; }
.perpend-table thead { border-bottom: 1px solid; }
.perpend-table tr.footer { border-top: 1px solid; }
.perpend-table table tr > * { padding: 0.2em 0.7em; text-align: left; }
.perpend-table tbody th { font-weight: normal; white-space: nowrap; }
.perpend-table table tr > .long { min-width: 16em; max-width: 32em; white-space: normal;
  overflow-wrap: anywhere; }
.perpend-table table tr > .number { text-align: right; }
.perpend-table td.number { white-space: pre; font-family: ui-monospace, monospace;
  font-size: 0.95em; }
.perpend-table p { margin: 0.3em 0 0; font-size: 0.9em; overflow-wrap: anywhere; }
""")

# The two "ignore" classes keep notebooks from typesetting a label such as $a$ as mathematics.
_TABLE = """\
{% macro style(text, is_numeric) %}
{% if is_numeric %} class="number"{% elif text | length > 32 %} class="long"{% endif %}
{% endmacro %}
<div class="perpend-table tex2jax_ignore mathjax_ignore">
<table>
{% if grid.title %}
<caption>{{ grid.title }}</caption>
{% endif %}
<thead><tr>
{% for column in grid.columns %}
<th scope="col"{{ style(column.heading, column.is_numeric) }}>{{ column.heading }}</th>
{% endfor %}
</tr></thead>
<tbody>
{% for row in rows %}
<tr{{ ' class="footer"' | safe if loop.index0 == grid.footer_start else '' }}>
<th scope="row"{{ style(row[0], false) }}>{{ row[0] }}</th>
{%- for cell in row[1:] %}
<td{{ style(cell, grid.columns[loop.index].is_numeric) }}>{{ cell }}</td>
{%- endfor %}</tr>
{% endfor %}
</tbody>
</table>
{% for note in grid.notes %}
<p>{{ note }}</p>
{% endfor %}
</div>"""


@cache
def template(source: str) -> jinja2.Template:
    """Compile one of the package's own templates. It escapes every value that is not `Markup`."""
    return jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)


def table_html(table: Contents, *, max_rows: int | None = None) -> Markup:
    """Render a table, without `TABLE_STYLE`. Another template can include the result as it is."""
    grid = format_table(table, max_rows)
    cells = [column.aligned_cells() for column in grid.columns]
    return Markup(template(_TABLE).render(grid=grid, rows=zip(*cells, strict=True)))
