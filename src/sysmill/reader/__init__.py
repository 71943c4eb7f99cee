"""Load a dataset for training. Only an adapter imports a framework."""

from typing import TYPE_CHECKING

from sysmill.core.lazy import lazy_names

if TYPE_CHECKING:
    from sysmill.reader.batches import Batches as Batches
    from sysmill.reader.dataset import Dataset as Dataset
    from sysmill.reader.locations import open as open
    from sysmill.reader.regraph import open_regraph as open_regraph
    from sysmill.reader.scores import Retrieval as Retrieval
    from sysmill.reader.scores import cosine as cosine
    from sysmill.reader.scores import retrieval as retrieval
    from sysmill.reader.table import Table as Table
    from sysmill.reader.triplets import Triplets as Triplets

__getattr__ = lazy_names(
    __name__,
    {
        "open": "locations",
        "Dataset": "dataset",
        "Table": "table",
        "Batches": "batches",
        "Triplets": "triplets",
        "open_regraph": "regraph",
        "retrieval": "scores",
        "cosine": "scores",
        "Retrieval": "scores",
        "lightning": "",
    },
)
