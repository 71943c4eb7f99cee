"""Kernels: functions that Numba compiles on first use and keeps on disk."""

import contextlib
import fcntl
import functools
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from sysmill.core import clock
from sysmill.core.source import cache_folder, source_hash

Function = TypeVar("Function", bound=Callable[..., Any])

_compiling = threading.local()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. Division follows NumPy, and indices are not checked."""
    folder = _cache_of(function.__module__.split(".")[1])
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
        dispatcher._cache = _QuickCache(function)
    finally:
        numba.config.CACHE_DIR = usual
    compile_for = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with _one_process_at_a_time(folder):
            return compile_for(signature)

    dispatcher.compile = compile_once
    return cast(Function, dispatcher)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call. With no entry from Python it compiles faster."""
    settings = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, numba.njit(**settings)(function))


@functools.cache
def _cache_of(subpackage: str) -> Path:
    # Numba notices an edit only in a kernel's own file, not in the files of those it calls.
    name = f"{subpackage}-{source_hash(subpackage)[:12]}{source_hash('core')[:4]}"
    folder = cache_folder() / "kernels" / name
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    # A container's home is often read-only. Another user's folder must not supply our code.
    return folder if os.access(folder, os.W_OK) else Path(tempfile.mkdtemp(prefix="sysmill-"))


@contextlib.contextmanager
def _one_process_at_a_time(folder: Path) -> Iterator[None]:
    """Let one worker compile while the others wait for its result. Numba's cache has no lock."""
    if getattr(_compiling, "active", False):
        yield
        return
    _compiling.active = True
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with clock.off_the_clock(), (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with event.install_listener("numba:compile", _CacheMisses()):
                yield
    finally:
        _compiling.active = False


class _QuickCache(caching.FunctionCache):
    """Loads a kernel without importing all of Numba's compiler, which takes 0.4 s."""

    def load_overload(self, signature: Any, target: Any) -> Any:
        rtsys.initialize(target)
        return self._load_overload(signature, target)


class _CacheMisses(event.Listener):
    def on_start(self, _: object) -> None:
        clock.on_compile()

    def on_end(self, _: object) -> None:
        pass
