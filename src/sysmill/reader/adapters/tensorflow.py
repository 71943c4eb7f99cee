"""Batches as a `tf.data.Dataset`.

A call from TensorFlow into Python costs several times what a small batch does. So one call loads a
chunk of small batches, which the graph then cuts apart: that is about twice as fast.
"""

import atexit
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops.map_op import _MapDataset

from sysmill.io.mapped import Spec

_SMALL_BYTES, _CHUNK = 256 << 10, 32
_QUIET_S, _EXIT_WAIT_S = 0.1, 30
_as_it_is: Callable[[Any], Any] = tf.autograph.experimental.do_not_convert


class _Loads(contextlib.ContextDecorator):
    """Notes the calls into Python that TensorFlow's threads make while they prefetch."""

    def __init__(self) -> None:
        self._under_way: list[None] = []  # a count that threads can change without a lock
        self._last_end = 0.0

    def __enter__(self) -> None:
        self._under_way.append(None)

    def __exit__(self, *_: object) -> None:
        self._last_end = time.monotonic()
        self._under_way.pop()

    def wait_until_quiet(self) -> None:
        """A call that the interpreter's exit cuts short leaves its iterator waiting for ever."""
        deadline = time.monotonic() + _EXIT_WAIT_S
        while (now := time.monotonic()) < deadline:
            if not self._under_way and now > self._last_end + _QUIET_S:
                return
            time.sleep(_QUIET_S / 10)


_loads = _Loads()
atexit.register(_loads.wait_until_quiet)


def dataset(
    batches_of_pass: Callable[[int], Sequence[Any]], specs: dict[str, Any], length: int | None
) -> Any:
    """Return a dataset whose pass `n`, from 0, gives `batches_of_pass(n)`.

    `length` is that of every pass, if they agree. Unlike a generator, this has a place to save.
    """
    leaves = list(_leaves(specs, specs))
    types = [tf.string if s.dtype in (str, bytes) else tf.as_dtype(s.dtype) for s in leaves]
    first = [values for batch in batches_of_pass(0)[:1] for values in _arrays(specs, batch)]
    chunk = _CHUNK if sum(values.nbytes for values in first) <= _SMALL_BYTES else 1
    passes_begun = 0

    def begin() -> Any:
        """Return, for each chunk of a new pass, the number of the pass and of its first batch."""
        note(number := passes_begun)
        firsts = np.arange(0, len(batches_of_pass(number)), chunk, dtype=np.int64)
        return np.stack([np.full_like(firsts, number), firsts], axis=1)

    def note(number: int) -> None:
        nonlocal passes_begun
        passes_begun = max(passes_begun, number + 1)

    @_loads
    def load(place: Any) -> list[Any]:
        of_pass, start = place.tolist()
        note(of_pass)  # the iterator may have been restored from a checkpoint
        batches = [_arrays(specs, b) for b in batches_of_pass(of_pass)[start : start + chunk]]
        if chunk == 1:
            return batches[0]
        lengths = np.array([[*map(len, batch)] for batch in batches], np.int64)[..., None]
        ends = lengths.cumsum(axis=0)
        return [ends - lengths, ends, *map(np.concatenate, zip(*batches, strict=True))]

    def element(tensors: Sequence[Any]) -> Any:
        for tensor, spec in zip(tensors, leaves, strict=True):
            tensor.set_shape(spec.shape)
        return _filled(specs, iter(tensors))

    def elements(place: Any) -> Any:
        starts, ends, *joined = tf.numpy_function(load, [place], [tf.int64, tf.int64, *types])

        def cut(*bounds: Any) -> Any:
            slices = zip(joined, *(tf.unstack(b, len(leaves)) for b in bounds), strict=True)
            return element([tf.strided_slice(*one, [1]) for one in slices])

        return _mapped(tf.data.Dataset.from_tensor_slices((starts, ends)), cut)

    def places(_: Any) -> Any:
        return tf.data.Dataset.from_tensor_slices(tf.numpy_function(begin, [], tf.int64))

    chunks = tf.data.Dataset.range(1).flat_map(_as_it_is(places))
    if chunk == 1:
        result = _mapped(chunks, lambda place: element(tf.numpy_function(load, [place], types)))
    else:
        result = chunks.flat_map(_as_it_is(elements))
    return (
        result if length is None else result.apply(tf.data.experimental.assert_cardinality(length))
    )


def _mapped(elements: Any, function: Callable[..., Any]) -> Any:
    """`map`, but in the calling thread. Handing tiny operations to a pool takes a third longer."""
    return _MapDataset(elements, _as_it_is(function), use_inter_op_parallelism=False)


def _arrays(specs: dict[str, Any], batch: dict[str, Any]) -> list[Any]:
    return [_strings(v) if isinstance(v, list) else v for v in _leaves(specs, batch)]


def _leaves(specs: dict[str, Any], batch: dict[str, Any]) -> Iterator[Any]:
    for key, spec in specs.items():
        if isinstance(spec, Spec):
            yield batch[key]
        else:
            yield from _leaves(spec, batch[key])


def _filled(specs: dict[str, Any], tensors: Iterator[Any]) -> dict[str, Any]:
    return {
        key: next(tensors) if isinstance(spec, Spec) else _filled(spec, tensors)
        for key, spec in specs.items()
    }


def _strings(values: list[str | bytes | None]) -> Any:
    """TensorFlow has no null, so that becomes the empty string."""
    return np.array([v.encode() if isinstance(v, str) else v or b"" for v in values], object)
