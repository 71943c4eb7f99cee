"""Network flows: m3's path features, its fluid simulator, and simulators' completion logs."""

from typing import TYPE_CHECKING

from sysmill.core.lazy import lazy_names

if TYPE_CHECKING:
    from sysmill.flows.fluid import flowsim
    from sysmill.flows.records import Flow, PathSample

__all__ = ["Flow", "PathSample", "flowsim"]
__getattr__ = lazy_names(__name__, {"Flow": "records", "PathSample": "records", "flowsim": "fluid"})
