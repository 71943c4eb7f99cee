"""Function graphs as Beam elements."""

from sysmill.binaries.records import FunctionGraph
from sysmill.transforms.convert import ConvertInputs

__all__ = ["ExtractGraphs", "FunctionGraph"]


class ExtractGraphs(ConvertInputs):
    """Make a graph of each function: paths of binaries in, `(graphs, rejects)` out.

    The keywords are the options of `binary-graphs`. A file that is no binary gives neither.
    """

    kind = "binary-graphs"
    record_type = FunctionGraph
