"""MLGO trajectories as Beam elements."""

from sysmill.mlgo.trajectories import Trajectory
from sysmill.transforms.convert import ConvertInputs

__all__ = ["ParseLogs", "Trajectory"]


class ParseLogs(ConvertInputs):
    """Parse MLGO logs: paths in, `(trajectories, rejects)` out. A log is used whole or not at all.

    The keywords are the options of `mlgo-logs`. Logs need not share a schema here.
    """

    kind = "mlgo-logs"
    record_type = Trajectory
