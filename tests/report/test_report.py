import os
import subprocess
import sys

import pytest

from sysmill.reader.built import BuiltDataset
from sysmill.report import page, paths, trajectories, views
from tests.support import require_program, sysmill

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


def test_in_a_browser_every_plot_loads_nothing_is_fetched_and_names_stay_text(reported, tmp_path):
    probe = """<iframe src="report.html" onload="const page = this.contentDocument;
        document.body.textContent = [
            [...page.images].map(image => image.naturalWidth > 0).join(''),
            page.querySelectorAll('b, script, link, [src]:not([src^=data])').length,
            page.body.innerText.includes('onerror=document.title=1><b>$'),
        ].join(' ')"></iframe>"""
    (reported[0].parent / "probe.html").write_text(probe)
    command = [require_program("chromium"), *CHROMIUM_FLAGS.split(), f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--allow-file-access-from-files", "--dump-dom", reported[0].parent / "probe.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<body>{'true' * 7} 0 true</body>" in dom


def test_a_kind_without_views_gets_the_general_sections(out, monkeypatch):
    monkeypatch.setattr(views, "VIEWS", {})
    text = page.render("title", page.sections(BuiltDataset(str(out), None, None)))
    assert text.count("<h3>Splits") == 4 and "<img alt" not in text


def test_a_sample_is_called_one(out, monkeypatch):
    monkeypatch.setattr(trajectories, "SCAN_BYTES", 1)
    monkeypatch.setattr(paths, "SAMPLE_ROWS", 1)
    text = page.render("title", page.sections(BuiltDataset(str(out), None, None)))
    assert "a sample of 1 records" in text and "a sample of 2 runs" in text


def test_a_wrong_call_names_the_cause(out, tmp_path):
    assert "holds no dataset" in sysmill("report", tmp_path, expect=2).stderr
    assert "no such folder" in sysmill("report", out, "-o", tmp_path / "a/b.html", expect=2).stderr


def test_only_drawing_imports_matplotlib_or_jinja():
    modules = "sysmill.cli.build, sysmill.cli.init, sysmill.cli.show, sysmill.reader.exports.card"
    code = (
        f"import sys, {modules}; sys.exit('matplotlib' in sys.modules or 'jinja2' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
