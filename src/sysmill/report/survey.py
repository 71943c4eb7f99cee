"""Sorting the files of some folders into tables that will build."""

import contextlib
import json
import mmap
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sysmill.binaries.formats.containers import is_binary
from sysmill.core.errors import BadInput, UsageError
from sysmill.core.inputs import Bytes, File, Input, Reject
from sysmill.core.kind import Kind
from sysmill.core.registry import kind_class
from sysmill.flows.logs.csv_header import require_header
from sysmill.flows.logs.formats import LogFile
from sysmill.mlgo import modules
from sysmill.report.entries import entries_for
from sysmill.report.views import DECISIONS
from sysmill.store.listing import Listing
from sysmill.store.recipe import spec_of
from sysmill.store.storage import is_url
from sysmill.workers.limits import Limits
from sysmill.workers.supervise import convert_inputs

FIRST_TRIALS, MOST_TRIALS = 20, 500
"""So many inputs of a table are converted on trial, the second if one of the first is rejected."""
TRIAL_BYTES = 16 << 20
"""A larger input is taken on trust."""

_LIMITS = Limits.model_validate({})


@dataclass
class Proposal:
    """One table of a configuration."""

    name: str
    kind: str
    inputs: list[str]
    count: int = 0
    exclude: list[str] = field(default_factory=list)
    left_out: list[Reject] = field(default_factory=list)
    obstacle: str = ""
    """Why it would not build, if it would not."""


class Survey(NamedTuple):
    tables: list[Proposal]
    strays: list[str]
    """The files that are of no kind."""


class _Listing(Listing):
    def read(self, file: File) -> Bytes:
        """Map the file, since only its start is looked at. One that is locked reads as empty."""
        if is_url(file.location) or not file.size:
            return super().read(file)
        with contextlib.suppress(PermissionError), open(file.location, "rb") as opened:
            return np.frombuffer(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        return np.empty(0, np.uint8)


def survey(folders: Sequence[str], base: str, max_rejected: float) -> Survey:
    """Return the tables for `folders`, which start at `base`. No file is in two of them."""
    surveyor = _Surveyor(folders, base, max_rejected)
    # Workloads come first, because their raw results would also pass for flow logs.
    steps = surveyor.workloads, surveyor.corpora, surveyor.logs, surveyor.binaries, surveyor.flows
    tables = [table for step in steps for table in step()]
    names: set[str] = set()
    for table in tables:
        stem, number = table.name, 1
        while table.name in names:
            table.name = f"{stem}-{(number := number + 1)}"
        names.add(table.name)
    return Survey(tables, [f.name for f in surveyor.listing.files if f.real not in surveyor.taken])


class _Surveyor:
    def __init__(self, folders: Sequence[str], base: str, max_rejected: float) -> None:
        self._folders, self._base, self._max_rejected = folders, base, max_rejected
        self.listing = _Listing(folders, base, follow_links=True)
        self.taken: set[str] = set()

    def workloads(self) -> Iterator[Proposal]:
        found = self.listing.inputs(self._kind("flow-paths"))
        folders = {item.name for item in found}
        files = self.listing.files
        self.taken.update(f.real for f in files if (posixpath.dirname(f.name) or ".") in folders)
        yield from self._propose("paths", "flow-paths", found, [])

    def corpora(self) -> Iterator[Proposal]:
        kind, anchors = self._kind("mlgo-corpus"), (modules.DESCRIPTION, modules.DATABASE)
        entries = {f.real: f.name for f in self.listing.files if f.name.endswith(anchors)}
        if linked := [f.name for f in self.listing.files if f.name.endswith(modules.LLD_SUFFIX)]:
            entries[""] = posixpath.dirname(posixpath.commonprefix(linked)) or "."
        for entry in entries.values():
            table = Proposal("corpus", "mlgo-corpus", [entry])
            try:
                found = _Listing([entry], self._base, follow_links=True).inputs(kind)
                table.count = len(found)
                kind.tools()
            except UsageError as error:
                table.obstacle = str(error)
            else:
                trial = self._try(kind, found, FIRST_TRIALS)
                too_many = len(trial.rejects) > self._max_rejected * trial.tried
                table.obstacle = trial.obstacle(too_many)
                # The objects of an ordinary build hold no bitcode, and are binaries like others.
                if not (table.obstacle and entry.endswith(modules.DATABASE)):
                    self.taken.update(file.real for item in found for file in item.files)
            yield table
        self.taken.update(entries)

    def logs(self) -> Iterator[Proposal]:
        kind, by_schema = self._kind("mlgo-logs"), defaultdict(list)
        for item in self._free(self.listing.inputs(kind)):
            if schema := kind.table_schema([item], self.listing):
                by_schema[json.dumps(schema)].append(item)
        # A compiler that had nothing to decide leaves an empty log, which fits any table.
        others = [item for item in kind.find_inputs(self.listing) if item.files[0].size]
        for text, found in by_schema.items():
            features = {feature["name"] for feature in json.loads(text)["features"]}
            name = next((name for name, key in DECISIONS.items() if key in features), "logs")
            yield from self._propose(name, "mlgo-logs", found, others)

    def binaries(self) -> Iterator[Proposal]:
        kind = self._kind("binary-graphs")
        files = _Listing(self._folders, self._base, kind.follows_links).inputs(kind)
        files = [item for item in files if item.files]
        found = [i for i in self._free(files) if is_binary(self.listing.read(i.files[0]))]
        # The kind passes over what is no binary, but would read other tables' inputs to see that.
        others = [item for item in files if item.files[0].real in self.taken]
        yield from self._propose("functions", "binary-graphs", found, others)

    def flows(self) -> Iterator[Proposal]:
        kind, most = self._kind("flow-logs"), int(_LIMITS.input_mb * 1e6)
        found = []
        for item in self._free(self.listing.inputs(kind)):
            [file] = item.files
            with contextlib.suppress(BadInput):
                log = LogFile(file.location, self.listing.read(file), most, kind.options)
                if (log_format := log.recognise()) == "csv" and file.size > TRIAL_BYTES:
                    require_header(log.head, {})  # any table with a `size` is recognised
                if log_format:
                    found.append(item)
        yield from self._propose("flows", "flow-logs", found, kind.find_inputs(self.listing))

    def _propose(
        self, name: str, kind_name: str, found: list[Input], others: list[Input]
    ) -> Iterator[Proposal]:
        """Yield a table of `found`, if any, that keeps clear of the `others` that its kind sees."""
        if not found:
            return
        self.taken.update(file.real for item in found for file in item.files)
        trial = self._try(self._kind(kind_name), found, MOST_TRIALS)
        # A few rejects are for the build to list. More would stop it, so they are excluded.
        too_many = len(trial.rejects) > self._max_rejected * trial.tried
        obstacle = trial.obstacle(too_many and len(found) > MOST_TRIALS)
        left_out = trial.rejects if too_many and not obstacle else []
        wanted = {item.name for item in found} - {reject.input for reject in left_out}
        unwanted = {item.name for item in (*found, *others)} - wanted
        files = [file.name for file in self.listing.files]
        inputs, exclude = entries_for(wanted, unwanted, files, self._folders, self._base)
        yield Proposal(name, kind_name, inputs, len(wanted), exclude, left_out, obstacle)

    def _try(self, kind: Kind[Any], found: list[Input], most: int) -> "_Trial":
        small = [item for item in found if sum(file.size for file in item.files) <= TRIAL_BYTES]
        trial, done = _Trial(), set()
        for count in FIRST_TRIALS, most:
            for item in small[:: -(-len(small) // count) or 1]:
                if item.name not in done:
                    done.add(item.name)
                    [(_, outcome, _)] = convert_inputs(spec_of(kind), _LIMITS.plain(), [item])
                    if isinstance(outcome, Reject):
                        # A reject escapes a name that is not UTF-8, which `exclude` would miss.
                        trial.rejects.append(outcome._replace(input=item.name))
                    else:
                        trial.has_rows |= bool(outcome.pieces)
            if trial.has_rows and not trial.rejects:
                break
        trial.tried = len(done)
        if len(small) < len(found):
            trial.has_rows = True
        return trial

    def _kind(self, name: str) -> Kind[Any]:
        kind = kind_class(name)
        return kind(kind.options_type(), self._base)

    def _free(self, inputs: list[Input]) -> list[Input]:
        return [item for item in inputs if item.files[0].real not in self.taken]


@dataclass
class _Trial:
    tried: int = 0
    has_rows: bool = False
    rejects: list[Reject] = field(default_factory=list)

    def obstacle(self, too_many: bool) -> str:
        if self.rejects and (too_many or not self.has_rows):
            share, first = f"{len(self.rejects)} of the {self.tried} inputs tried", self.rejects[0]
            return f"{share} were rejected, as in {first.input}: {first.message}"
        return "" if self.has_rows else f"none of the {self.tried} inputs tried gave a row."
