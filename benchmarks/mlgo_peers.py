"""The peers of MLGO tables: TensorFlow's reader, and the tools of google/ml-compiler-opt.

Those need a checkout, `$SYSMILL_PEERS/ml-compiler-opt`. `generate_vocab` also needs an environment
with its requirements, `ml-compiler-opt-env`.

A build's peer is `log_reader` writing TFRecord files, with a process for each worker or each file.
It is timed on a sample and scaled, and its imports count once. It makes no vocabulary and no index.
"""

import functools
import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.harness import WORKERS, Timing, peer_path, run_python, run_sysmill

SAMPLE_BYTES = 2_000_000


def convert(folder: Path) -> Timing | None:
    """Time `log_reader` on a folder of logs."""
    if not peer_path("ml-compiler-opt"):
        return None
    sizes = {log: log.stat().st_size for log in sorted(folder.iterdir())}
    with tempfile.TemporaryDirectory() as sample:
        taken = 0
        for log, size in sizes.items():
            with log.open("rb") as file:
                content = file.read(2 * SAMPLE_BYTES)
            end = content.rindex(b'{"context":"') if size > len(content) else size
            if (taken := taken + Path(sample, log.name).write_bytes(content[:end])) > SAMPLE_BYTES:
                break
        run = run_python("-m", __name__, sample)
    converting, share = float(run.stdout), sum(sizes.values()) / min(WORKERS, len(sizes))
    return "log_reader", run.seconds - converting + converting * share / taken


def read_log(log: Path) -> float | None:
    """Return the seconds that `log_reader` takes to read a log's tensors, making no records."""
    if not peer_path("ml-compiler-opt"):
        return None
    reader, start = _log_reader(), time.perf_counter()
    for step in reader.read_log(str(log)):
        for tensor in step.feature_values:
            tensor.to_numpy()
    return time.perf_counter() - start


def generate_vocab(work: Path) -> Timing | None:
    """Time that tool on the export of `work/out`, and see that its edges equal ours."""
    checkout, python = peer_path("ml-compiler-opt"), peer_path("ml-compiler-opt-env/bin/python")
    if not checkout or not python:
        return None
    run_sysmill("export", work / "out", "table", "--as", "mlgo", work / "export")
    command = [python, "-m", "compiler_opt.tools.generate_vocab"]
    command += [f"--input={work}/export/train/*.tfrecord", f"--output_dir={work}/theirs"]
    command += ["--gin_files=compiler_opt/rl/inlining/gin_configs/common.gin"]
    start = time.perf_counter()
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    theirs = {path.name: path.read_text() for path in (work / "theirs").iterdir()}
    if not theirs or any((work / "export/vocab" / n).read_text() != theirs[n] for n in theirs):
        raise SystemExit("the vocabulary differs from generate_vocab's")
    return "generate_vocab", seconds


def tf_record_readers(
    shards: list[Path], like: Mapping[str, Any], batch: int
) -> dict[str, Callable[[], int]]:
    """Return three ways to read with `TFRecordDataset`, as calls that count steps.

    The first two make shuffled batches of windows as the trainers do. The first is the plain one,
    with default arguments. The others parse in parallel, and the last does nothing else.
    """
    import tensorflow as tf

    features = {
        key: tf.io.FixedLenSequenceFeature(values.shape[2:], values.dtype)
        for key, values in like.items()
        if key not in ("row", "start", "valid")
    }
    records = tf.data.TFRecordDataset(list(map(str, shards)))

    def parse(record: Any) -> Any:
        return tf.io.parse_single_sequence_example(record, sequence_features=features)[1]

    def in_windows(parsed: Any) -> Any:
        windows = parsed.unbatch().batch(like["valid"].shape[1], drop_remainder=True)
        return windows.shuffle(1024).batch(batch)

    parallel = records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    datasets = {
        "plain TFRecordDataset": in_windows(records.map(parse)),
        "parallel TFRecordDataset": in_windows(parallel),
        "parallel TFRecordDataset that only parses": parallel,
    }
    return {
        name: functools.partial(_steps_of_next, iter(dataset.repeat()))
        for name, dataset in datasets.items()
    }


def _steps_of_next(elements: Any) -> int:
    return next(elements)["reward"].shape.num_elements()


def _log_reader() -> Any:
    sys.path.append(str(peer_path("ml-compiler-opt")))
    return importlib.import_module("compiler_opt.rl.log_reader")


def _convert_sample(folder: str) -> float:
    import tensorflow as tf

    reader, start = _log_reader(), time.perf_counter()
    for name in os.listdir(folder):
        with tf.io.TFRecordWriter(f"{folder}/{name}.tfrecord") as writer:
            for record in reader.read_log_as_sequence_examples(f"{folder}/{name}").values():
                writer.write(record.SerializeToString())
    return time.perf_counter() - start


if __name__ == "__main__":
    print(_convert_sample(sys.argv[1]))
