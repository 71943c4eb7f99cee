"""Load a dataset for training. Only an adapter imports a framework."""

from typing import TYPE_CHECKING

from sysmill.core.lazy import lazy_names

if TYPE_CHECKING:
    from sysmill.reader.batches import Batches as Batches
    from sysmill.reader.dataset import Dataset as Dataset
    from sysmill.reader.locations import open as open
    from sysmill.reader.table import Table as Table

__getattr__ = lazy_names(
    __name__,
    {
        "open": "locations",
        "Dataset": "dataset",
        "Table": "table",
        "Batches": "batches",
    },
)
