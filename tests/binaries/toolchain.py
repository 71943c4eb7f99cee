"""Compile for any target with clang, and learn from clang itself what graphs it made."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support import convert, require_program

SAMPLE = Path(__file__).with_name("sample.c")
TARGETS = {
    "x86_32": "i686-linux-gnu",
    "x86_64": "x86_64-linux-gnu",
    "arm_32": "armv7a-linux-gnueabihf",
    "arm_32 thumb": "thumbv7a-linux-gnueabihf -mthumb",
    "arm_64": "aarch64-linux-gnu",
    "mips_32": "mipsel-linux-gnu",
    "mipseb_32": "mips-linux-gnu",
    "mips_64": "mips64el-linux-gnuabi64",
    "mipseb_64": "mips64-linux-gnuabi64",
    "riscv_32": "riscv32-linux-gnu -march=rv32gc",
    "riscv_64": "riscv64-linux-gnu -march=rv64gc",
    "ppceb_32": "powerpc-linux-gnu -msecure-plt",
    "ppc_64": "powerpc64le-linux-gnu",
}


class Outline(NamedTuple):
    """What stays the same however finely straight code is cut into blocks."""

    edges_less_nodes: int
    most_successors: int


def outline(graph):
    most = max(Counter(graph.src.tolist()).values(), default=0)
    return Outline(graph.num_edges - graph.num_nodes, max(most, 2))


def run(program, *arguments):
    command = [require_program(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def compile_object(source, output, target, *flags):
    """Compile, and return the outline of each function's machine code as clang prints it."""
    triple, *more = target.split()
    tables = (f"-{name}-min-jump-table-entries=4" for name in ("aarch64", "ppc"))
    dump = [f"-mllvm={option}" for option in ("-print-after=stack-frame-layout", *tables)]
    log = run("clang-22", f"--target={triple}", *more, *flags, *dump, "-c", source, "-o", output)
    outlines = {}
    for name, body in re.findall(r"# Machine code for function (\S+):(.*?)# End", log.stderr, re.S):
        successors = {}
        for block in re.split(r"\n(?=bb\.\d+)", body)[1:]:
            listed = re.search(r"successors: (.*)", block)
            targets = set(re.findall(r"%bb\.(\d+)", listed[1])) if listed else set()
            if "\n  " in re.sub(r"\n  (successors|liveins).*", "", block) or targets:
                successors[re.match(r"bb\.(\d+)", block)[1]] = targets
        reached, pending = set(), [next(iter(successors))]
        while pending:
            if (block := pending.pop()) not in reached and block in successors:
                reached.add(block)
                pending += successors[block]
        degrees = [len(successors[block] & reached) for block in reached]
        outlines[name] = Outline(sum(degrees) - len(degrees), max(*degrees, 2))
    return outlines


def link(output, *arguments):
    run("ld.lld-22", "-shared", *arguments, "-o", output)
    return output


def library(folder, text, *flags, name="source.c", target=TARGETS["x86_64"]):
    """Build a shared library from source text."""
    (folder / name).write_text(text)
    compile_object(folder / name, folder / f"{name}.o", target, "-fPIC", *flags)
    return link(folder / "lib.so", folder / f"{name}.o")


def strip(path, option="--strip-all"):
    run("llvm-strip-22", option, path, "-o", stripped := path.with_name(f"bare-{path.name}"))
    return stripped


def graphs(path, **options):
    """Return every function of a file by name."""
    options = {"min_nodes": 1, "max_nodes": 10**6, "dedup": False} | options
    return {graph.name: graph for graph in convert("binary-graphs", path, **options)}
