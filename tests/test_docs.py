"""The manual is true: its snippets run, its links resolve, and it names every option and command.

A page's `python` blocks run in order in one process, in a folder where `sysmill demo` has been run.
A block that cannot run there has the line `<!-- not run: REASON -->` right above its fence.
"""

import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import click
import pytest

from sysmill.cli import main
from sysmill.core.registry import KINDS, kind_class
from sysmill.pipelines.config import load_config
from tests.support import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCED = re.compile(
    r"^(?P<marker> *<!-- not run: \S.* -->\n)?"
    r" *(?P<fence>`{3,})(?P<language>\w*).*\n(?P<code>(?s:.*?))^ *(?P=fence)$",
    re.MULTILINE,
)
CODE_SPAN = re.compile(r"`([^`]+)`")


class Block(NamedTuple):
    line: int
    code: str


def blocks(text, language):
    """Return the fenced blocks of one language that have no marker."""
    return [
        Block(text.count("\n", 0, found.start("code")) + 1, textwrap.dedent(found["code"]))
        for found in FENCED.finditer(text)
        if found["language"] == language and not found["marker"]
    ]


def script(text):
    """Return a page's Python with each line where the page has it, so that tracebacks fit."""
    code = ""
    for block in blocks(text, "python"):
        code += "\n" * (block.line - 1 - code.count("\n")) + block.code
    return code


def code_spans(text):
    return CODE_SPAN.findall(FENCED.sub("", text))


def anchors(text):
    """Return the names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(text, path):
    prose = CODE_SPAN.sub("", FENCED.sub("", text))
    for link in re.findall(r"\]\(([^)\s]+)", prose):
        parts = urlsplit(link)
        target = path.parent / unquote(parts.path) if parts.path else path
        if parts.scheme:
            continue
        if not target.exists() or (
            parts.fragment and parts.fragment not in anchors(target.read_text(encoding="utf-8"))
        ):
            yield link


def commands(group, prefix=()):
    """Yield the words and the object of each command, nested ones included."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*prefix, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*prefix, name))


@pytest.fixture
def beside_demo(demo, tmp_path):
    """A folder with its own copy of the demo, so that no page depends on another."""
    shutil.copytree(demo, tmp_path / demo.name)
    return tmp_path


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if script(text)])
def test_a_pages_python_runs_on_the_demo(page, beside_demo):
    (beside_demo / "page.py").write_text(script(PAGES[page]), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=beside_demo, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, f"the lines of page.py are those of {page}\n{done.stderr}"


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(block.code, id=f"{page}:{block.line}")
        for page, text in PAGES.items()
        for block in blocks(text, "toml")
        if "[tables." in block.code
    ],
)
def test_a_configuration_loads(code, beside_demo):
    settings = tomllib.loads(code)
    # A block may show tables alone.
    output = "" if "output" in settings else 'output = "out"\n'
    (beside_demo / "mill.toml").write_text(output + code, encoding="utf-8")
    assert load_config(str(beside_demo / "mill.toml")).tables.keys() == settings["tables"].keys()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    assert not list(broken_links(PAGES[page], ROOT / page))


@pytest.mark.parametrize("kind", KINDS)
def test_every_option_is_on_its_kinds_page(kind):
    cls = kind_class(kind)
    area = cls.__module__.split(".")[1]
    spans = code_spans(PAGES[f"docs/{area}.md"])
    named = {span.split(" =")[0] for span in spans}
    shared = {"split"} & set(code_spans(PAGES["docs/building.md"]))
    assert not cls.options_type.model_fields.keys() - named - shared


def test_every_command_and_flag_is_in_the_manual():
    spans = [span for text in PAGES.values() for span in code_spans(text)]
    shown = [span.removeprefix("sysmill ").split() for span in spans]
    flags = {flag for span in spans for flag in re.findall(r"(?<![\w-])--?[\w-]+", span)}
    missing = []
    for words, command in commands(main):
        if not any(tuple(line[: len(words)]) == words for line in shown):
            missing.append(" ".join(words))
        for option in command.params:
            if isinstance(option, click.Option) and not (option.hidden or flags & {*option.opts}):
                missing.append(" ".join([*words, option.opts[0]]))
    assert not missing


def test_only_a_marker_with_a_reason_right_above_a_block_skips_it():
    above = ["<!-- not run: needs a server -->", "<!-- not run: -->", "<!-- not run: far -->\n"]
    text = "".join(f"{line}\n```python\nx = {n}\n```\n" for n, line in enumerate(above))
    assert blocks(text, "python") == [Block(7, "x = 1\n"), Block(12, "x = 2\n")]
    assert script(text).splitlines()[11] == "x = 2"


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    text = "# A `b`, c\n[1](#a-b-c) [2](#d) [`3`](no.md) [4](https://example.com) `f[5](x)`\n"
    (tmp_path / "page.md").write_text(text)
    assert list(broken_links(text, tmp_path / "page.md")) == ["#d", "no.md"]
