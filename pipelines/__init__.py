"""The Beam graph of a build, and how it is planned and run."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sysmill.pipelines.graph import BuildDataset

__all__ = ["BuildDataset"]


def __getattr__(name: str) -> Any:
    # Planning lives here too, and must not pay for importing Beam.
    if name == "BuildDataset":
        from sysmill.pipelines.graph import BuildDataset

        return BuildDataset
    raise AttributeError(name)
