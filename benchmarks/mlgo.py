"""MLGO tables: the inputs for the matrix, and the speed of windows, `read_log` and the vocabulary.

Inlining logs are the demo's, joined into larger files with their contexts renamed. Eviction and
priority logs have LLVM's features and random values. A corpus is generated C, and needs clang.
`mlgo_peers` describes the peers.

Windows have 16 steps and come shuffled, 256 to a batch, from 100 MB of logs. These are real logs
if `$SYSMILL_PEERS/mlgo-logs/ADVISOR` holds some. Ours and the peers' take turns, and each figure is
the best of its rounds. A record holds each feature apart, so a window is one piece of a shard for
each. The limit copies as many pieces, of their mean size, from random places in the shards, and
pads each with zeros to its share of a batch. It parses nothing, and keeps one buffer.
"""

import functools
import itertools
import json
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np

import sysmill
from benchmarks import mlgo_peers
from benchmarks.harness import WORKERS, Row, Subject, Timing, build_table, peer_path, rate
from sysmill.io.compression import decompress
from sysmill.io.paging import map_file
from sysmill.jit.addresses import array_at, prefetch
from sysmill.jit.buffers import copy, zero
from sysmill.mlgo import Corpus, read_log
from sysmill.source import PACKAGE

WINDOW, BATCH, ROUNDS = 16, 256, 3
CLANG = "clang-22"
FIRST_STEP = b'{"observation":0}\n'

# The number of files, and the least size of each.
LOGS = {
    "tiny": (10, 1),
    "usual": (125, 2_000_000),
    "tenfold": (1250, 2_000_000),
    "many small files": (10_000, 1),
    "one huge file": (1, 1_000_000_000),
}
MODULES = {"tiny": 10, "usual": 60}

# Each feature's type and size, and the mean number of steps in a function.
_GENERATED = {
    "eviction": ([("int64_t", 33)] * 6 + [("float", 33)] * 14 + [("float", 1), ("int64_t", 1)], 40),
    "priority": ([("int64_t", 1)] * 2 + [("float", 1)] * 2, 30),
}


def rows(work: Path) -> Iterator[Row]:
    for advisor in "inlining", *_GENERATED:
        folder, real = work / advisor, peer_path(f"mlgo-logs/{advisor}")
        inputs, label = folder / "logs", f"mlgo-logs, {advisor}"
        inputs.mkdir(parents=True)
        _join(_load(real) if real else _logs(advisor), inputs, 50, 2_000_000)
        run = build_table(folder, "mlgo-logs", [inputs], split="train")
        yield from _windows(folder / "out", label)
        if advisor == "inlining":
            peer = mlgo_peers.generate_vocab(folder) or ("", None)
            yield Row(f"{label}: a build, against its vocabulary alone", "s", run.seconds, *peer)
            yield _read_log(inputs / "0.log", label)
        shutil.rmtree(folder)


def _windows(out: Path, label: str) -> Iterator[Row]:
    table = sysmill.open(out).table("table", window=WINDOW)
    batches, steps = table.batches(BATCH), int(table.index["steps"].to_numpy().sum())
    shards, as_tf = sorted(out.glob("tables/table/data/*")), batches.to_tf()
    peers = mlgo_peers.tf_record_readers(shards, batches[0], BATCH)
    lists = [array for key, array in batches[0].items() if key not in ("row", "start", "valid")]
    copy_all = _copier(
        shards, sum(array.nbytes for array in lists), BATCH * len(lists), len(batches)
    )
    tasks = peers | {
        "NumPy": lambda: sum(1 for _ in batches) and steps,
        "to_tf": lambda: sum(1 for _ in as_tf) and steps,
        "copying": lambda: copy_all() or steps,
    }
    rounds = [{name: rate(task, 0.3) / 1e3 for name, task in tasks.items()} for _ in range(ROUNDS)]
    best = {name: max(speeds[name] for speeds in rounds) for name in tasks}
    plain, fastest = next(iter(peers)), max(peers, key=best.__getitem__)
    for way, peer in itertools.product(("NumPy", "to_tf"), dict.fromkeys((plain, fastest))):
        case = f"{label}: windows, {way}"
        yield Row(case, "k steps/s", best[way], peer, best[peer], None, "copying", best["copying"])


def _copier(shards: list[Path], batch_bytes: int, pieces: int, batches: int) -> Callable[[], None]:
    maps, rng = [map_file(shard) for shard in shards], np.random.default_rng(0)
    sizes, out = np.array([len(content) for content in maps]), np.empty(batch_bytes, np.uint8)
    piece_bytes = int(sizes.sum()) // (pieces * batches)
    files = rng.choice(len(maps), (batches, pieces), p=sizes / sizes.sum())
    offsets = rng.integers(sizes[files] - piece_bytes)

    def epoch() -> None:
        for addresses in np.array([content.ctypes.data for content in maps])[files] + offsets:
            _copy_pieces(addresses, piece_bytes, out, batch_bytes // pieces)

    return epoch


@numba.njit
def _copy_pieces(addresses: np.ndarray, size: int, out: np.ndarray, room: int) -> None:
    for piece in range(len(addresses)):
        later = addresses[min(piece + 24, len(addresses) - 1)]
        for line in range(later & -64, later + size, 64):
            prefetch(line)
        copy(out, piece * room, array_at(addresses[piece], size, np.uint8), 0, min(size, room))
        if room > size:
            zero(out, piece * room + size, room - size)


def _read_log(log: Path, label: str) -> Row:
    megabytes, seconds = log.stat().st_size / 1e6, mlgo_peers.read_log(log)
    ours = rate(lambda: len(read_log(log)) and megabytes, 0.5)
    return Row(f"{label}: read_log", "MB/s", ours, "log_reader", seconds and megabytes / seconds)


def write_logs(advisor: str, folder: Path, files: int, file_bytes: int) -> None:
    _join(_logs(advisor), folder, files, file_bytes)


def _join(logs: list[bytes], folder: Path, files: int, file_bytes: int) -> None:
    header = logs[0].partition(b"\n")[0] + b"\n"
    bodies = enumerate(itertools.cycle(log.removeprefix(header) for log in logs))
    for number in range(files):
        with (folder / f"{number}.log").open("wb") as file:
            file.write(header)
            while file.tell() < len(header) + file_bytes:
                serial, body = next(bodies)
                body = body.replace(b'{"context":"', b'{"context":"%d-' % serial)
                # The first value of each context differs too, so that copies are no twins.
                start, *contexts = body.split(FIRST_STEP)
                mark = serial.to_bytes(3, "little")
                file.write(FIRST_STEP.join([start, *(mark + steps[3:] for steps in contexts)]))


def _load(folder: Path) -> list[bytes]:
    return [
        decompress(path.name, np.frombuffer(path.read_bytes(), np.uint8), 1 << 30).tobytes()
        for path in sorted(folder.rglob("*.log*"))
    ]


@functools.cache
def _logs(advisor: str) -> list[bytes]:
    if advisor == "inlining":
        return _load(PACKAGE / "demo/inputs/logs")
    rng, (tensors, mean_steps) = np.random.default_rng(0), _GENERATED[advisor]
    features = [{"name": f"f{i}", "type": t, "shape": [n]} for i, (t, n) in enumerate(tensors)]
    header, logs = json.dumps({"features": features}).encode() + b"\n", []
    for steps in rng.geometric(1 / mean_steps, 200):
        columns = []
        for element, size in tensors:
            # Most of the candidates for eviction are absent, and so zero.
            values = rng.geometric(0.05, (steps, size)) * (np.arange(size) < 12)
            columns.append((values / 7).astype("f4") if element == "float" else values)
        lines = np.hstack([column.view(np.uint8) for column in columns])
        body = (b'{"observation":%d}\n%b\n' % (i, line.tobytes()) for i, line in enumerate(lines))
        logs.append(header + b'{"context":"function"}\n' + b"".join(body))
    return logs


def _write_corpus(folder: Path, shape: str) -> None:
    """Compile C in which each function loops round calls to those before it."""
    rng, entries = random.Random(0), []
    for module in range(MODULES[shape]):
        lines = ["int f0(int); int f1(int);"]
        for function in range(2, 80):
            first, second = (f"f{rng.randrange(function)}" for _ in range(2))
            body = f"for (int i = 0; i < x; i++) x ^= {first}(i * {rng.randrange(99)});"
            lines.append(f"int f{function}(int x) {{ {body} return {second}(x); }}")
        (folder / f"{module}.c").write_text("\n".join(lines))
        entries.append({"directory": ".", "file": f"{module}.c", "arguments": ["cc", "-c"]})
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    command = [CLANG, "-Oz", "-c", "-Xclang", "-fembed-bitcode=all"]
    _in_parallel([[*command, entry["file"]] for entry in entries], folder)


def _compile_plainly(folder: Path) -> Timing:
    corpus, saved = Corpus(folder), folder.with_name("saved")
    corpus.save(saved)
    commands = [[CLANG, *m.flags, "-x", "ir", f"{m.name}.bc", "-o", f"{m.name}.o"] for m in corpus]
    return "compiling only", _in_parallel(commands, saved)


def _in_parallel(commands: list[list[str]], folder: Path) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(lambda command: subprocess.run(command, cwd=folder, check=True), commands))
    return time.perf_counter() - start


def _subject(name: str, advisor: str, shapes: tuple[str, ...]) -> Subject:
    def write(folder: Path, shape: str) -> None:
        write_logs(advisor, folder, *LOGS[shape])

    return Subject(name, "mlgo-logs", write, mlgo_peers.convert, shapes=shapes)


SUBJECTS = [
    _subject("mlgo-logs", "inlining", tuple(LOGS)),
    *(_subject(f"mlgo-logs of {advisor}", advisor, ("usual",)) for advisor in _GENERATED),
]
if shutil.which(CLANG):
    # ml-compiler-opt traces only with an LLVM that was built for it, so this has no peer.
    SUBJECTS.append(
        Subject(
            "mlgo-corpus",
            "mlgo-corpus",
            _write_corpus,
            lambda _: None,
            _compile_plainly,
            {"clang": CLANG},
            tuple(MODULES),
        )
    )
