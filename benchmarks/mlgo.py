"""The speed of MLGO tables: building, the vocabulary, reading and tracing.

    python -m benchmarks.mlgo [--logs DIR] [--corpus DIR] [--upstream DIR [--upstream-python FILE]]

Logs are joined into files of 2 MB, or of 60 kB for the case of many small ones. By default they
are the demo's inlining logs; each folder in `--logs` is one set of real logs instead. Builds are
the whole command with two workers, start-up included, and the inputs are in the page cache.

`--upstream` is a checkout of google/ml-compiler-opt, and supplies two peers. Its `log_reader`
converts a few of the same files in two processes, without start-up. Its `generate_vocab` runs on
the export with `--upstream-python`, an interpreter that has its requirements; against that stands
the whole default build, which also converts the logs.

Reading takes shuffled windows of 16 steps, 256 to a batch, over whole epochs. The peer is a plain
`TFRecordDataset` with a parallel `parse_single_sequence_example`: once making shuffled batches of
windows as the trainers do, and once only parsing.

Tracing compares a default build of `--corpus`, or of generated C, with two threads that compile
the same modules plainly.
"""

import argparse
import importlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import sysmill
from benchmarks.harness import WORKERS, Row, build_table, rate, report, run_sysmill
from sysmill.core.compression import decompress
from sysmill.core.source import PACKAGE
from sysmill.mlgo import Corpus, read_log
from sysmill.mlgo.clang import find_clang

BUILD_BYTES, READ_BYTES, FILE_BYTES = 1_500_000_000, 200_000_000, 2_000_000
WINDOW, BATCH = 16, 256


def rows(
    work: Path,
    logs: Path | None = None,
    corpus: Path | None = None,
    upstream: Path | None = None,
    upstream_python: Path | None = None,
) -> Iterator[Row]:
    sets = sorted(logs.glob("*/")) if logs else [PACKAGE / "demo/inputs/logs"]
    for source in sets:
        name, real = source.name if logs else "inlining", _load(source)
        if name not in ("inlining", "eviction", "priority"):
            continue
        yield from _building(work / name, name, real, upstream)
        size = _write_logs(work / name / "logs", real, READ_BYTES, FILE_BYTES)
        built = build_table(work / name, "mlgo-logs", [work / name / "logs"], split="train")
        if upstream and upstream_python and name == "inlining":
            seconds = _generate_vocab(work / name, upstream, upstream_python)
            speeds = size / built.seconds / 1e6, "generate_vocab", size / seconds / 1e6
            yield Row(f"mlgo {name}: build with vocabulary, 200 MB", "MB/s", *speeds)
        yield from _reading(work / name / "out", name)
        shutil.rmtree(work / name)
    yield _tracing(work / "tracing", corpus or _generate_corpus(work / "generated"))


def _load(folder: Path) -> list[bytes]:
    return [
        decompress(path.name, np.frombuffer(path.read_bytes(), np.uint8), 1 << 30).tobytes()
        for path in sorted(folder.rglob("*.log*"))
    ]


def _write_logs(folder: Path, logs: list[bytes], total_bytes: int, file_bytes: int) -> int:
    """Fill a folder with logs joined end to end, their contexts renamed. Return its size."""
    header = logs[0].partition(b"\n")[0] + b"\n"
    small = [log for log in logs if len(log) <= file_bytes]
    bodies = enumerate(itertools.cycle(log.removeprefix(header) for log in small))
    folder.mkdir(parents=True)
    written = 0
    while written < total_bytes:
        content = bytearray(header)
        while len(content) < file_bytes:
            copy, body = next(bodies)
            content += body.replace(b'{"context":"', b'{"context":"%d-' % copy)
        written += (folder / f"{written}.log").write_bytes(content)
    return written


def _building(work: Path, name: str, real: list[bytes], upstream: Path | None) -> Iterator[Row]:
    _write_logs(work / "few", real, WORKERS * FILE_BYTES, FILE_BYTES)
    few = sorted((work / "few").iterdir())
    build_table(work / "warm", "mlgo-logs", [work / "few"])  # compiles the kernels
    peer = ("log_reader, 2 processes", _upstream_speed(upstream, few)) if upstream else ("", None)

    size = _write_logs(work / "large", real, BUILD_BYTES, FILE_BYTES)
    speeds = {}
    for buckets in 0, 1000:
        os.sync()
        run = build_table(work / "built", "mlgo-logs", [work / "large"], vocab_buckets=buckets)
        speeds[buckets] = size / run.seconds / 1e6, run.peak_mb
        shutil.rmtree(work / "built")
    shutil.rmtree(work / "large")
    (bare, bare_peak), (default, peak) = speeds.values()
    yield Row(f"mlgo {name}: build, 1.5 GB, no vocabulary", "MB/s", bare, *peer, bare_peak)
    yield Row(f"mlgo {name}: build, 1.5 GB", "MB/s", default, "with no vocabulary", bare, peak)

    if name == "inlining":
        size = _write_logs(work / "small", real, 5000 * 60_000, 50_000)
        os.sync()
        run = build_table(work / "built", "mlgo-logs", [work / "small"])
        case = f"mlgo {name}: build, {len(os.listdir(work / 'small')):,} small logs"
        yield Row(case, "MB/s", size / run.seconds / 1e6, *peer, run.peak_mb)
    speed = rate(lambda: len(read_log(few[0])) and few[0].stat().st_size, 0.5) / 1e6
    yield Row(f"mlgo {name}: read_log, one core", "MB/s", speed, *peer)
    shutil.rmtree(work)


def _upstream_speed(upstream: Path, logs: list[Path]) -> float:
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        return sum(pool.map(_convert_upstream, itertools.repeat(upstream), logs[:WORKERS])) / 1e6


def _convert_upstream(upstream: Path, log: Path) -> float:
    import tensorflow as tf

    sys.path.append(str(upstream))
    reader = importlib.import_module("compiler_opt.rl.log_reader")
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, tf.io.TFRecordWriter(f"{folder}/out") as writer:
        for record in reader.read_log_as_sequence_examples(str(log)).values():
            writer.write(record.SerializeToString())
    return log.stat().st_size / (time.perf_counter() - start)


def _generate_vocab(work: Path, upstream: Path, python: Path) -> float:
    """Return the seconds that upstream's tool takes, once its edges are seen to equal ours."""
    run_sysmill("export", work / "out", "table", "--as", "mlgo", work / "export")
    command = [python.absolute(), "-m", "compiler_opt.tools.generate_vocab"]
    command += [f"--input={work}/export/train/*.tfrecord", f"--output_dir={work}/theirs"]
    command += ["--gin_files=compiler_opt/rl/inlining/gin_configs/common.gin"]
    start = time.perf_counter()
    subprocess.run(command, cwd=upstream, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    theirs = {path.name: path.read_text() for path in (work / "theirs").iterdir()}
    if not theirs or any((work / "export/vocab" / n).read_text() != theirs[n] for n in theirs):
        raise SystemExit("the vocabulary differs from generate_vocab's")
    return seconds


def _reading(out: Path, name: str) -> Iterator[Row]:
    import tensorflow as tf

    table = sysmill.open(out).table("table", window=WINDOW)
    batches, steps = table.batches(BATCH), int(table.index["steps"].to_numpy().sum())
    features = {
        key: tf.io.FixedLenSequenceFeature(values.shape[2:], values.dtype)
        for key, values in batches[0].items()
        if key not in ("row", "start", "valid")
    }
    plain = tf.data.TFRecordDataset(run_sysmill("files", out, "table").stdout.splitlines()).map(
        lambda record: tf.io.parse_single_sequence_example(record, sequence_features=features)[1],
        num_parallel_calls=tf.data.AUTOTUNE,
    )
    windows = plain.unbatch().batch(WINDOW, drop_remainder=True).shuffle(1024).batch(BATCH)
    peers = {}
    for peer, dataset in (
        ("TFRecordDataset, windows", windows),
        ("TFRecordDataset, parsing only", plain),
    ):
        elements = iter(dataset.repeat())
        peers[peer] = rate(lambda e=elements: next(e)["reward"].shape.num_elements(), 1.5) / 1e3
    for label, epoch in ("NumPy", batches), ("to_tf", batches.to_tf()):
        ours = rate(lambda epoch=epoch: sum(1 for _ in epoch) and steps, 1.5) / 1e3
        for peer, theirs in peers.items():
            yield Row(f"mlgo {name}: windows, {label}", "k steps/s", ours, peer, theirs)


def _generate_corpus(folder: Path, modules: int = 120) -> Path:
    """Compile C in which each function loops round calls to those before it."""
    rng, entries = random.Random(0), []
    folder.mkdir()
    for module in range(modules):
        lines = ["int f0(int); int f1(int);"]
        for function in range(2, 80):
            first, second = (f"f{rng.randrange(function)}" for _ in range(2))
            body = f"for (int i = 0; i < x; i++) x ^= {first}(i * {rng.randrange(99)});"
            lines.append(f"int f{function}(int x) {{ {body} return {second}(x); }}")
        (folder / f"{module}.c").write_text("\n".join(lines))
        entries.append({"directory": ".", "file": f"{module}.c", "arguments": ["cc", "-c"]})
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    command = [find_clang(None, ".").path, "-Oz", "-c", "-Xclang", "-fembed-bitcode=all"]
    _in_parallel([[*command, entry["file"]] for entry in entries], folder)
    return folder


def _tracing(work: Path, source: Path) -> Row:
    corpus, clang = Corpus(source), find_clang(None, ".").path
    corpus.save(work / "corpus")
    build_table(work / "warm", "mlgo-corpus", [work / "corpus"], sample=2)
    run = build_table(work, "mlgo-corpus", [work / "corpus"])
    commands = [[clang, *m.flags, "-x", "ir", f"{m.name}.bc", "-o", f"{m.name}.o"] for m in corpus]
    plain = len(corpus) / _in_parallel(commands, work / "corpus")
    case, ours = f"mlgo: trace {len(corpus)} modules", len(corpus) / run.seconds
    return Row(case, "modules/s", ours, "compiling only", plain, run.peak_mb)


def _in_parallel(commands: list[list[str]], folder: Path) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(lambda command: subprocess.run(command, cwd=folder, check=True), commands))
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option in "--logs", "--corpus", "--upstream", "--upstream-python":
        parser.add_argument(option, type=lambda path: Path(path).absolute())
    with tempfile.TemporaryDirectory() as folder:
        report(rows(Path(folder), **vars(parser.parse_args())))
