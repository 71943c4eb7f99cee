"""Network flows as Beam elements."""

from sysmill.flows.records import PathSample
from sysmill.transforms.convert import ConvertInputs

__all__ = ["FeaturizePaths", "PathSample"]


class FeaturizePaths(ConvertInputs):
    """Compute m3's features: folders in, `(samples, rejects)` out.

    The keywords are the options of `flow-paths`. One bad sample rejects its whole workload.
    """

    kind = "flow-paths"
    record_type = PathSample
