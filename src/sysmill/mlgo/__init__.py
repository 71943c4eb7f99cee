"""LLVM MLGO training logs and IR corpora. Nothing here imports TensorFlow or Beam."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sysmill.mlgo.read import read_log

__all__ = ["read_log"]

_HOMES = {"read_log": "read"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
