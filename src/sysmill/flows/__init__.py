"""Network flows: m3's path features, its fluid simulator, and simulators' completion logs."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sysmill.flows.fluid import flowsim
    from sysmill.flows.options import PathOptions
    from sysmill.flows.records import PathSample

__all__ = ["PathOptions", "PathSample", "flowsim"]

_MODULES = {"PathOptions": "options", "PathSample": "records", "flowsim": "fluid"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
