"""A dataset's report, and that report as one HTML page."""

import base64
import io
from typing import NamedTuple

from sysmill.reader.built import BuiltDataset
from sysmill.report import charts, general
from sysmill.report.views import MOST_ROWS, Block, Chart, Finding, Grid, cell, view
from sysmill.store.manifest import REFUSED, list_versions
from sysmill.store.storage import open_storage


class Section(NamedTuple):
    """What is said of one table, or under the name "" of the whole dataset."""

    name: str
    about: str
    blocks: list[Block]

    @property
    def findings(self) -> list[Finding]:
        return [block for block in self.blocks if isinstance(block, Finding)]


def sections(dataset: BuiltDataset) -> list[Section]:
    """Examine each table, and compare it with the newest earlier version that is kept."""
    storage, whole = open_storage(dataset.location), list[Block]()
    versions = list_versions(storage)
    earlier = [version for version in versions if version < dataset.version]
    before = BuiltDataset(dataset.location, earlier[-1], None) if earlier else None
    if dataset.version == versions[-1] and storage.stat(REFUSED):
        cause = "The last build was refused, so this is older data. `sysmill rejects` says why."
        whole.append(Finding("refused", cause))
    if before:
        for name in sorted({*before.tables} - {*dataset.tables}):
            whole.append(
                Finding("table-gone", f"The table {name} of version {before.version} is gone.")
            )
    found = [Section("", "", whole)]
    for name in dataset.tables:
        now = general.Census(dataset, name)
        then = general.Census(before, name) if before and name in before.tables else None
        blocks, entry = list(general.blocks(now, then)), now.entry
        if own := view(entry["kind"], "blocks"):
            blocks += own(dataset.table(name))
        about = f"{entry['kind']}: {entry['rows']:,} rows from {entry['inputs']:,} inputs"
        found.append(
            Section(name, about + (", new in this version" if before and not then else ""), blocks)
        )
    return found


def render(title: str, report: list[Section]) -> str:
    """Return the page. It has no script, and its policy lets it load nothing."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"cell": cell, "image": _image}
    environment.tests |= {
        "chart": lambda block: isinstance(block, Chart),
        "grid": lambda block: isinstance(block, Grid),
        "figure": lambda value: not isinstance(value, str) or value.endswith("%"),
    }
    return environment.from_string(_PAGE).render(title=title, report=report, most=MOST_ROWS)


def _image(chart: Chart) -> str:
    with charts.figure(5.2, 2.7) as figure:
        chart.draw(figure.add_subplot())
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #f5f6f8;
  max-width: 72rem; margin: 0 auto; padding: 1rem 1.5rem 3rem; overflow-wrap: break-word }
h2 { margin: 2rem 0 .7rem } h3 { font-size: 1rem; margin: 0 0 .4rem } a { color: #0072b2 }
small, .note, th { color: #5a6472; font-weight: normal; font-size: .85rem }
.cards { columns: 2 26rem; gap: 1rem } .note { margin: .4rem 0 0 } img { width: 100% }
.card { background: white; border: 1px solid #dde1e6; border-radius: 6px; padding: .8rem 1rem;
  margin-bottom: 1rem; break-inside: avoid; overflow-x: auto }
.wrong { border-left: 4px solid #d55e00 } ul { margin: 0; padding-left: 1.2rem }
table { border-collapse: collapse; width: 100%; font-size: .88rem }
th, td { text-align: left; vertical-align: top; padding: .15rem .5rem;
  border-bottom: 1px solid #eee }
.long { overflow-wrap: anywhere; min-width: 8rem }
.figure { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
</style>
<h1>{{ title }}</h1>
<nav>{% for section in report if section.name %}
<a href="#table-{{ section.name }}">{{ section.name }}</a>{{ "" if loop.last else " ·" }}
{% endfor %}</nav>
<h2>What looks wrong</h2>
{% for section in report if section.findings %}
<div class="card wrong"><h3>{{ section.name or "The dataset" }}</h3><ul>
{% for finding in section.findings %}<li>{{ finding.message }}</li>
{% endfor %}</ul></div>
{% else %}<p>Nothing was found.</p>
{% endfor %}
{% for section in report if section.name %}
<h2 id="table-{{ section.name }}">{{ section.name }} <small>{{ section.about }}</small></h2>
<div class="cards">
{% for block in section.blocks if block is chart or block is grid %}
<div class="card"><h3>{{ block.title }}</h3>
{% if block is chart %}<img alt="{{ block.title }}" src="{{ block | image }}">
{% elif block.rows %}<table>
<tr>{% for name in block.header %}
<th{% if block.rows[0][loop.index0] is figure %} class="figure"{% endif %}>{{ name }}</th>
{% endfor %}</tr>
{% for row in block.rows[:most] %}<tr>{% for value in row %}
<td class="{{ 'figure' if value is figure else 'long' if value | length > 40 else '' }}">
{{- value | cell }}</td>
{% endfor %}</tr>
{% endfor %}</table>
{% if block.rows | length > most %}
<p class="note">And {{ block.rows | length - most }} more.</p>{% endif %}
{% endif %}
{% if block.note %}<p class="note">{{ block.note }}</p>{% endif %}
</div>
{% endfor %}
</div>
{% endfor %}
</html>
"""
