"""The contract between the pipeline and a kind of table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from sysmill.core.inputs import Bytes, Input, Job, Listing
from sysmill.core.parts import Part

INPUT_OVERHEAD = 4 << 10


class KindOptions(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """The options of a table. They must survive `model_dump(mode="json")` and validation."""

    split: Literal["train", "val", "test"] | None = None
    """Put every row in this split, whatever its group."""


class Piece(NamedTuple):
    """The rows of one input that belong to one split."""

    split: str
    parts: Mapping[str, Any]
    """What each part's writer takes. The length of `index` is the number of rows.

    A working part may be left out.
    """


class Converted(NamedTuple):
    """All that one input gives. It is pickled when a PTransform asks for records."""

    pieces: Iterable[Piece]
    """Those without rows are left out. Several may share a split.

    They are taken once, so a large input may make them on demand. That must not raise `BadInput`.
    """
    counts: Mapping[str, int] = {}
    """Added up over the table, and shown by `status`."""


Options = TypeVar("Options", bound=KindOptions)


class Kind(ABC, Generic[Options]):
    """How one sort of raw input becomes rows.

    The launcher imports a kind's module to list inputs, even when nothing needs building. So that
    module imports Numba and the parsers inside `convert`, which runs in a supervised child.
    An instance is made once for each process and table, and may keep what is slow to make.
    """

    options_type: ClassVar[type[KindOptions]]
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions, besides NumPy and Arrow, whose versions shape the bytes written."""
    follows_links: ClassVar[bool] = True
    """Whether symbolic links inside folders are followed."""

    def __init__(self, options: Options, base: str = ".") -> None:
        """`base` is the folder at which relative paths in the options start."""
        self.options = options
        self.base = base

    @abstractmethod
    def find_inputs(self, listing: Listing) -> list[Input]:
        """Group the listed files into inputs. What is wrong with one is for `convert` to raise."""

    def cost(self, item: Input) -> float:
        """Return the work that a byte of this input takes, where a byte of plain log takes 1."""
        return 1.0

    def weigh(self, item: Input) -> float:
        """Return the work that an input takes, in bytes of plain log."""
        return INPUT_OVERHEAD + sum(file.size for file in item.files) * self.cost(item)

    def table_schema(self, inputs: Sequence[Input], listing: Listing) -> Any:
        """Return, as JSON values, what all rows share. The manifest keeps it for the reader."""
        return None

    def tools(self) -> dict[str, str]:
        """Return the identity of each outside program used, or raise `UsageError`."""
        return {}

    def warm_up(self) -> None:
        """Import and load what `convert` needs. Children do this while Beam is starting."""

    @abstractmethod
    def parts(self) -> Mapping[str, Part]:
        """Return the format of each part: `data`, `index` and the kind's own.

        A name that starts with `_` marks a working part, which only `finish` reads.
        """

    @abstractmethod
    def convert(self, item: Input, job: Job) -> Converted:
        """Convert one input, or raise `BadInput`. Any other exception fails the run."""

    def table_wide_parts(self) -> tuple[str, ...]:
        """Return the names of the parts that `finish` makes."""
        return ()

    def finish(
        self, shards: Callable[[str, str], Iterator[Bytes]], schema: Any
    ) -> Mapping[str, Any]:
        """Return what to write for each table-wide part. `shards(part, split)` reads files."""
        return {}

    @abstractmethod
    def records(self, converted: Converted) -> Iterator[tuple[Any, ...]]:
        """Return the rows as the named tuples that the kind's PTransform emits."""
