import os
import re
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysmill.flows.paths import views as paths
from sysmill.kinds.registry import installed_kinds, kind_class
from sysmill.kinds.views import blocks as views
from sysmill.kinds.views import charts
from sysmill.kinds.views.stats import FileNames, TableStats
from sysmill.mlgo import views as trajectories
from sysmill.reader.built import BuiltDataset
from sysmill.report import changes, page
from tests.mlgo.logs import spec, write_log
from tests.support import build, require_program, sysmill

CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update"""


@pytest.mark.parametrize(
    "table, code, words",
    [
        ("inlining", "non-finite", "weight (3)"),
        ("inlining", "constant", "vary: flat."),
        ("inlining", "no-reward", "always 0"),
        ("inlining", "lopsided", "0 in 99.2%"),  # 258 of 260
        ("inlining", "label-leak", "inlining_default always"),
        ("inlining", "one-module", "76.9%"),  # 200 of 260
        ("inlining", "rejects", "1 of 8 (1 truncated)"),
        ("inlining", "shrunk", "22.2%"),  # 2 of 9
        ("functions", "shared-groups", ": 31 ("),
        ("functions", "identical-graphs", ": 31 (100%)"),
        ("functions", "moved-groups", "held out: 27 ("),
        ("functions", "empty-split", "val has no row"),
        ("paths", "unfinished", "1 of 3, at worst 2%"),
        ("flows", "unfinished", "1 (25%)"),
        ("flows", "no-slowdown", ": flows/b.csv."),
    ],
)
def test_each_planted_fault_is_put_in_words(reported, table, code, words):
    assert words in reported[1][table, code]


def test_a_version_without_those_faults_has_no_such_finding(out, tmp_path):
    said = sysmill("report", out, "--version", 1, "-o", tmp_path / "first.html").stdout
    assert "[non-finite]" in said and "\x1b" not in said
    for code in "rejects", "shrunk", "shared-groups", "identical-graphs", "moved-groups":
        assert f"[{code}]" not in said
    assert "Changes since" not in (tmp_path / "first.html").read_text()


def test_the_page_says_what_changed_and_is_the_same_each_time(out, reported):
    text = reported[0].read_text()
    for change in "2: logs/m0.log, logs/m1.log", "9 → 8", "null → {&#34;test&#34;":
        assert change in text
    sysmill("report", out, cwd=out.parent / "logs")
    assert (out.parent / "logs/report.html").read_text() == text


def test_the_same_files_are_the_same_rows_though_one_manifest_has_no_crc32c(out):
    now, before = (TableStats(BuiltDataset(out, None, None), "functions") for _ in range(2))
    for file in before.entry["files"]:
        del file["crc32c"]
    assert "The rows are the same." in next(changes.blocks(now, before))


FILE = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 2), min_size=1)


@given(st.lists(FILE, max_size=3), st.lists(FILE, max_size=3), st.lists(FILE, max_size=3))
def test_comparing_only_the_files_that_differ_gives_what_comparing_all_would(shared, new, old):
    def version(side, own):
        files = {(s, n): f for s, some in (("", shared), (side, own)) for n, f in enumerate(some)}
        names = {
            k: FileNames("", pa.array([*f]), pa.array([*f.values()]), None)
            for k, f in files.items()
        }
        return SimpleNamespace(files=names), sum(map(Counter, files.values()), Counter())

    (now, after), (then, before) = version("new", new), version("old", old)
    expected = [after.keys() - before.keys(), before.keys() - after.keys()]
    expected.append({name for name in after & before if after[name] != before[name]})
    found = [{*names.to_pylist()} for names in changes._inputs(now, then).values()]
    assert (found or [set()] * 3) == expected


@pytest.mark.parametrize("width", [360, 1200])
def test_in_a_browser_plots_show_tables_fit_nothing_is_fetched_and_names_stay_text(
    reported, tmp_path, width
):
    probe = """<iframe width=WIDTH src="report.html" onload="const page = this.contentDocument;
        document.body.textContent = [
            [...page.querySelectorAll('.line')].filter(line => line.getBBox().width > 0).length,
            [...page.querySelectorAll('.card')].filter(c => c.querySelector('.bar div')
                ?.getBoundingClientRect().width > 0).length,
            [...page.querySelectorAll('.card')].filter(c => c.scrollWidth > c.clientWidth).length,
            page.documentElement.scrollWidth > this.clientWidth,
            [...page.querySelectorAll('.first')].some(plot => plot.getBBox().height > 0),
            page.querySelectorAll('b, script, link, [src]').length,
            page.body.innerText.includes('onerror=document.title=1><b>$'),
        ].join(' ')"></iframe>"""
    (reported[0].parent / "probe.html").write_text(probe.replace("WIDTH", str(width)))
    command = [require_program("chromium"), *CHROMIUM_FLAGS.split(), f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--allow-file-access-from-files", "--dump-dom", reported[0].parent / "probe.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<body>8 4 0 false true 0 true</body>" in dom


def test_a_kind_without_views_gets_the_general_sections(out, monkeypatch):
    for kind in installed_kinds():
        monkeypatch.setattr(kind_class(kind), "views", None)
    text = page.render("title", page.sections(BuiltDataset(str(out), None, None)))
    assert text.count("<h3>Splits") == 4 and 'class="plot"' not in text
    assert "<figcaption>size" in text  # any Parquet table has its numbers compared


def test_a_sample_is_called_one(out, monkeypatch):
    monkeypatch.setattr(trajectories, "SCAN_BYTES", 1)
    monkeypatch.setattr(paths, "SAMPLE_RUNS", 1)
    text = page.render("title", page.sections(BuiltDataset(str(out), None, None)))
    assert "a sample of 1 record." in text and "a sample of 1 run " in text


def test_a_sample_hides_no_value_of_train(tmp_path, monkeypatch):
    for number in range(6):
        weights = np.full(4, [np.nan, 9, 1, 1, 1, 1][number], np.float32)
        arrays = {"weight": np.ones(4, np.float32), "steps": weights, "rare": weights == 9}
        arrays["rare"] = arrays["rare"].astype(np.int64)
        features = [spec("weight", "float"), spec("steps", "float"), spec("rare")]
        (tmp_path / f"{number}.log").write_bytes(write_log(features, [("default", arrays)]))
    table = {"kind": "mlgo-logs", "inputs": ["*.log"], "split": "train"}
    dataset = BuiltDataset(str(build(tmp_path, {"logs": table})), None, None)
    monkeypatch.setattr(trajectories, "SCAN_BYTES", 1)
    found = dict(page.sections(dataset)[1].findings)
    assert "feature.steps (4)" in found["non-finite"] and "vary: weight." in found["constant"]


@given(st.lists(st.floats(width=32) | st.integers(0, 2000).map(float), min_size=1))
def test_a_histogram_counts_each_value_in_the_interval_that_names_it(values):
    def number(text):
        power = " kMGT".find(text[-1])
        return float(f"{text[:-1]}e{3 * power}" if power > 0 else text)

    rows = charts.histogram("", ("", ""), np.array(values), "").rows
    assert sum(count for _, count, _ in rows) == len(values)
    for name, count, _ in rows:
        if name.startswith("["):
            low, high = map(number, name[1:-1].split(", "))
            assert count == sum(low <= value < high for value in values)


@given(st.lists(st.floats(1e-3, 1e15) | st.sampled_from([0.0, np.nan]), min_size=3, max_size=3))
def test_a_plot_has_a_step_within_its_frame_for_each_value_and_a_larger_one_is_higher(values):
    [line] = charts.drawing(views.BySize("", {"line": ([0, 5000], values)})).lines
    heights = [float(y) for y in re.findall(r",([\d.]+)H", line.path)]
    steps = sorted(zip([value for value in values if value >= 0], heights, strict=True))
    ranked = [charts.BOTTOM, *(height for _, height in steps), charts.TOP]
    assert ranked == sorted(ranked, reverse=True)


def test_a_wrong_call_names_the_cause(out, tmp_path):
    assert "holds no dataset" in sysmill("report", tmp_path, expect=2).stderr
    assert "no such folder" in sysmill("report", out, "-o", tmp_path / "a/b.html", expect=2).stderr
    (config := tmp_path / "mill.toml").write_text("mine")
    assert "is no report" in sysmill("report", out, "-o", config, expect=2).stderr
    assert config.read_text() == "mine"


def test_only_drawing_imports_matplotlib_or_jinja():
    modules = "sysmill.cli.build, sysmill.cli.init, sysmill.cli.show, sysmill.report.card"
    code = (
        f"import sys, {modules}; sys.exit('matplotlib' in sys.modules or 'jinja2' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
