"""The kinds of table. Each is imported only when a table of that kind is built or read."""

import pkgutil
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """Where a kind's two classes are, as `module:Class`."""

    kind: str
    loader: str


KINDS = {
    "binary-graphs": Entry("sysmill.binaries.kind:BinaryGraphs", "sysmill.binaries.loader:Graphs"),
    "flow-logs": Entry("sysmill.flows.logs.kind:FlowLogs", "sysmill.flows.logs.loader:Flows"),
    "flow-paths": Entry("sysmill.flows.paths_kind:FlowPaths", "sysmill.flows.paths_loader:Paths"),
    "mlgo-corpus": Entry("sysmill.mlgo.corpus_kind:MlgoCorpus", "sysmill.mlgo.loader:Trajectories"),
    "mlgo-logs": Entry("sysmill.mlgo.logs_kind:MlgoLogs", "sysmill.mlgo.loader:Trajectories"),
}


def kind_class(name: str) -> Any:
    """Import and return the `Kind` subclass that builds tables of this kind."""
    return pkgutil.resolve_name(KINDS[name].kind)


def loader_class(name: str) -> Any:
    """Import and return the class that reads tables of this kind."""
    return pkgutil.resolve_name(KINDS[name].loader)
