"""Writing logs from arrays, and the records that protobuf's own library makes of those arrays."""

import ctypes
import json
import lzma
import math
import mmap
import os

import numpy as np

from tests.support import DEMO

MUTATIONS = int(os.environ.get("SYSMILL_MUTATIONS", "1000"))
TYPES = {"float": "f4", "double": "f8"} | {
    f"{sign}int{bits}_t": f"{'u' if sign else 'i'}{bits // 8}"
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
REAL_LOG = lzma.decompress((DEMO / "logs/lua/lzio.o.log.xz").read_bytes())


def guarded(content):
    """Return the content right before a page that faults, so that reading past it crashes."""
    end = -(-len(content) // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + end)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[end - len(content) : end]
    copy[:] = np.frombuffer(content, np.uint8)
    copy.flags.writeable = False
    return copy


def spec(name, type="int64_t", shape=(1,)):
    return {"name": name, "type": type, "port": 0, "shape": list(shape)}


def line(**value):
    return json.dumps(value).encode() + b"\n"


def values(rng, tensor, steps):
    """Return `[steps, *shape]`, with every length of varint, and floats of every sort."""
    dtype, shape = np.dtype(TYPES[tensor["type"]]), (steps, *tensor["shape"])
    if rng.random() < 0.2:  # runs of zeros, as in real logs
        return (rng.random(shape) * math.prod(shape) < 2).astype(dtype)
    if dtype.kind == "f":
        special = rng.choice([0.0, -0.0, np.nan, np.inf, -np.inf, 1e-42, 3e38], shape)
        return np.where(rng.random(shape) < 0.2, special, rng.normal(size=shape)).astype(dtype)
    bits = rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 64, shape)
    return (bits if rng.random() < 0.7 else bits & 127).astype(dtype)


def write_log(features, contexts, score=None):
    """Return a log. `contexts` is `[(name, {feature: array})]`, and a name may come again."""
    log, done = [line(features=features, **({"score": score} if score else {}))], {}
    for name, arrays in contexts:
        log.append(line(context=name))
        for step in range(len(arrays[features[0]["name"]])):
            number = done[name] = done.get(name, -1) + 1
            log += [
                line(observation=number),
                *(arrays[f["name"]][step].tobytes() for f in features),
            ]
            if score:
                log += [b"\n", line(outcome=number), arrays[score["name"]][step].tobytes()]
            log.append(b"\n")
    return b"".join(log)


def random_log(seed, features, score=None, steps=(0, 1, 5, 40)):
    """Return a log with a context of each length, and the arrays of those that have steps."""
    rng, tensors = np.random.default_rng(seed), [*features, *([score] if score else [])]
    contexts = {
        f"f{number}": {tensor["name"]: values(rng, tensor, count) for tensor in tensors}
        for number, count in enumerate(steps)
    }
    log = write_log(features, contexts.items(), score)
    return log, {
        name: arrays for name, arrays in contexts.items() if len(arrays[tensors[0]["name"]])
    }


def example(module, context, arrays):
    from tensorflow.core.example.example_pb2 import SequenceExample

    message = SequenceExample()
    message.context.feature["module"].bytes_list.value.append(module.encode())
    message.context.feature["context"].bytes_list.value.append(context.encode())
    steps = len(next(iter(arrays.values())))
    for name, array in ({"reward": np.zeros(steps)} | arrays).items():
        for step in array.reshape(steps, -1):
            feature = message.feature_lists.feature_list[name].feature.add()
            if array.dtype.kind == "f":
                feature.float_list.value.extend(step.astype(np.float32).tolist())
            else:
                feature.int64_list.value.extend(step.astype(np.int64).tolist())
    return message.SerializeToString(deterministic=True)


def canonical(serialized):
    from tensorflow.core.example.example_pb2 import SequenceExample

    return SequenceExample.FromString(serialized).SerializeToString(deterministic=True)


EVERY_TYPE = [
    spec(f"{name}.{len(shape)}", name, shape) for name in TYPES for shape in ([1], [1, 3, 11])
]
