"""The plan of one run: what the launcher found, in files that any worker can read."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from sysmill.core.errors import Fault
from sysmill.core.inputs import File, Input
from sysmill.store.manifest import FileEntry, RejectEntry
from sysmill.store.recipe import TableSpec
from sysmill.store.storage import Storage, in_parallel, open_parent

UNITS_PER_FILE = 1000


class InputLimits(TypedDict):
    seconds: float
    memory_mb: float
    input_mb: float


class Summary(TypedDict):
    """What a unit gave. Only these cross the stages of the graph, never records."""

    key: str
    first: str
    """The name of its first input, which orders the table's files."""
    files: list[FileEntry]
    accepted: int
    rejects: list[RejectEntry]
    counts: dict[str, int]
    source: str
    """A hash of the key, the inputs' checksums and the rejects."""


class Unit(NamedTuple):
    """Some inputs of one table, which are converted and reused together."""

    table: str
    key: str
    inputs: Sequence[Input]
    """In name order. A plan leaves them out of a unit that is reused."""
    reused: Summary | None = None


class PlannedTable(TypedDict):
    spec: TableSpec
    units: int
    counts: dict[str, int]
    """What was passed over while listing."""


class Plan(TypedDict):
    run: str
    output: str
    created: float
    detached: bool
    """Whether the launcher leaves before the job ends."""
    previous: int
    """The newest version when the run began, or 0."""
    splits: dict[str, float]
    max_rejected: float
    max_removed: float
    limits: InputLimits
    tables: dict[str, PlannedTable]


def run_path(run: str, name: str) -> str:
    return f"runs/{run}/{name}"


def unit_paths(plan: Plan) -> list[str]:
    """Return the files that hold the plan's units."""
    starts = range(0, sum(table["units"] for table in plan["tables"].values()), UNITS_PER_FILE)
    return [run_path(plan["run"], f"units-{start}.json") for start in starts]


def write_plan(storage: Storage, plan: Plan, units: Sequence[Unit]) -> str:
    """Write the plan and return its URL."""

    def write_units(numbered: tuple[int, str]) -> None:
        start = numbered[0] * UNITS_PER_FILE
        storage.put_json(numbered[1], units[start : start + UNITS_PER_FILE])

    storage.put_json(run_path(plan["run"], "plan.json"), plan)
    in_parallel(write_units, enumerate(unit_paths(plan)))
    return storage.url(run_path(plan["run"], "plan.json"))


def read_plan(url: str) -> Plan:
    storage, name = open_parent(url)
    plan: Plan | None = storage.read_json(name)
    if plan is None:
        raise Fault(
            f"this worker cannot see the run's plan at {url}. Workers need the launcher's inputs "
            "and output at the same paths. If they have them, the run was abandoned."
        )
    return plan


def read_units(storage: Storage, path: str) -> list[Unit]:
    units = storage.read_json(path)
    if units is None:
        raise Fault(f"{storage.url(path)} is gone, so the run was abandoned. Build again.")
    return [
        Unit(table, key, [Input(n, tuple(map(File._make, f)), d) for n, f, d in inputs], reused)
        for table, key, inputs, reused in units
    ]
