"""`shuffle_shards`: an epoch that needs only a few shards at a time.

The shards are shuffled and laid end to end, and each rank takes one stretch of that, so two ranks
share at most the shard between them. A stretch is cut into *spells* of K shards, and the items of a
spell are shuffled together.
"""

import bisect
import functools
import multiprocessing
import os
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from sysmill.io.mapped import PartFiles, Rows
from sysmill.io.paging import memory_bytes
from sysmill.io.threads import PARALLEL_REQUESTS, usable_cpus
from sysmill.kinds.loader import starts_of
from sysmill.reader import counter
from sysmill.reader.rows import RowSampler

_OPEN_SPELLS = 3
"""With one fewer the network is often idle, and an epoch of graphs takes a seventh longer."""
_THREADS_PER_CPU = 4
PASSING_MEMORY_SHARE = 1 / 16
"""The most that open shards take and still skip the cache. Eight ranks may share the memory."""

_streams: "weakref.WeakValueDictionary[int, ShardStream]" = weakref.WeakValueDictionary()


class ShardOrder:
    """The order for all ranks. `drawn` are the items if drawn by weight. No `key`, no shuffle."""

    def __init__(
        self, sampler: RowSampler, drawn: Rows | None, at_once: int, ranks: int, key: int | None
    ) -> None:
        self.sampler, self._at_once, self._key = sampler, at_once, key
        table = sampler.table
        index = table.loader.stored.part("index")
        self._by_file: Rows | None = None
        """The items sorted by file, unless their own numbers are."""
        self._first_of_file = index.first_row
        if not (table.selected is None and table.first_window is None and drawn is None):
            files = sampler.of_items(index.locate(table.stored_rows(np.arange(len(table))))[0])
            files = files if drawn is None else files[drawn]
            by_file = files.argsort(kind="stable")
            self._by_file = by_file if drawn is None else drawn[by_file]
            self._first_of_file = starts_of(np.bincount(files, minlength=len(index)))
        counts = np.diff(self._first_of_file)
        self._files = self._mixed(np.flatnonzero(counts), "files")
        self._starts = starts_of(counts[self._files]).tolist()
        shares = [len(range(rank, len(sampler), ranks)) for rank in range(ranks)]
        self._stretches = starts_of(np.array(shares)).tolist()

    def spells(self, rank: int) -> list[int]:
        """Return the position at which each of a rank's spells starts, and then their end."""
        first, end = self._stretches[rank : rank + 2]
        places = _overlapping(self._starts, first, end)[self._at_once :: self._at_once]
        return [first, *(self._starts[place] for place in places), end]

    def files(self, first: int, end: int) -> dict[int, range]:
        """Return the files at these positions, each with its places among the items by file."""
        found = {}
        for place in _overlapping(self._starts, first, end):
            file, (start, stop) = int(self._files[place]), self._starts[place : place + 2]
            shift = self._first_of_file[file] - start
            found[file] = range(max(start, first) + shift, min(stop, end) + shift)
        return found

    def items_at(self, places: Rows) -> Rows:
        return places if self._by_file is None else self._by_file[places]

    def spell_items(self, first: int, end: int) -> Rows:
        """Return the items of the spell at these positions, in their order."""
        places, at = np.arange(end - first), 0
        for run in self.files(first, end).values():
            places[at : at + len(run)] += run.start - at
            at += len(run)
        return self._mixed(self.items_at(places), first)

    def all_items(self, rank: int) -> Rows:
        """Return a rank's items in their order."""
        edges = self.spells(rank)
        return np.concatenate([*map(self.spell_items, edges[:-1], edges[1:])])

    def _mixed(self, values: Rows, name: object) -> Rows:
        if self._key is not None:
            counter.mix(counter.key_of(self._key, name), values)
        return values


class ShardStream:
    """One rank's stretch. It opens the next spells in the background, and releases those before."""

    _process: int
    _lock: threading.Lock
    _threads: ThreadPoolExecutor
    _has_stepped_back: bool
    _ready: range
    """The spells that the last step needed."""
    _window: range
    """The spells that are held."""

    def __init__(self, order: ShardOrder, rank: int) -> None:
        self.order, self._edges = order, order.spells(rank)
        self._stored = order.sampler.table.loader.stored
        self._spell_items = functools.lru_cache(maxsize=_OPEN_SPELLS)(order.spell_items)
        self._open_files: set[int] = set()
        self._forget_threads()
        _streams[id(self)] = self

    def items(self, first: int, end: int) -> Rows:
        """Return the items at these positions, which count from the start of the stretch."""
        chosen = []
        for spell in self._spells(first, end):
            start = self._edges[spell] - self._edges[0]
            items = self._spell_items(*self._edges[spell : spell + 2])
            chosen.append(items[max(first - start, 0) : end - start])
        return np.concatenate(chosen)

    def prepare(self, first: int, end: int) -> None:
        """Wait until the files at these positions are open."""
        if self._process != os.getpid():  # a fork has none of the threads
            self._forget_threads()
        self._callers.add(threading.get_ident())
        if (needed := self._spells(first, end)) == self._ready:
            return
        with self._lock:
            self._ready, window = range(0), self._window_for(needed)
            for spell in self._opening.keys() - window:
                wait(self._opening.pop(spell))
            self._hold({*self.order.files(self._edges[window.start], self._edges[window.stop])})
            for spell in range(needed.start, window.stop):
                if spell not in self._opening:
                    self._opening[spell] = self._open(spell)
            self._window = window
            if window.stop == len(self._edges) - 1:  # idle threads would keep memory of their own
                self._threads.shutdown(wait=False)
                self._threads = _new_threads()
            for spell in needed:
                wait(self._opening[spell])  # the batch that needs a file raises its error
            self._ready = needed

    def _window_for(self, needed: range) -> range:
        """Return the spells to hold: those that are needed, the next, and perhaps one more."""
        held, spells = self._window, len(self._edges) - 1
        start, stop = needed.start, min(needed.stop + 1, spells)
        self._has_stepped_back |= start < held.start
        if self._has_stepped_back or len(self._callers) > 1:  # a step may come a little late
            is_held = start in held and stop <= held.stop
            return held if is_held else range(max(0, min(start, stop - _OPEN_SPELLS)), stop)
        is_first_step = not held  # which may be the only one
        if is_first_step or _is_worker() or not all(part.has_room() for part in self._parts()):
            return range(start, stop)
        return range(start, max(stop, min(start + _OPEN_SPELLS, spells)))

    def _spells(self, first: int, end: int) -> range:
        return _overlapping(self._edges, self._edges[0] + first, self._edges[0] + end)

    def _forget_threads(self) -> None:
        self._opening: dict[int, list[Future[Any]]] = {}
        self._threads = _new_threads()
        self._callers: set[int] = set()
        self._has_stepped_back = False
        self._ready = self._window = range(0)
        self._lock, self._process = threading.Lock(), os.getpid()

    def _hold(self, files: set[int]) -> None:
        """Release the files that this or an earlier stream opened, and none needs any more."""
        self._open_files = files
        self._stored.schema_file = min(files)
        streams = filter(None, (reference() for reference in _streams.valuerefs()))
        needed = {file for s in streams if s._stored is self._stored for file in s._open_files}
        for part in self._parts():
            part.release(part.passing - needed)
            part.passing |= files
            fits = int(part.sizes[[*part.passing]].sum()) <= PASSING_MEMORY_SHARE * memory_bytes()
            part.may_skip_cache = fits and not _is_worker()

    def _parts(self) -> list[PartFiles]:
        """Return the parts that have a file for each file of the index."""
        parts = map(self._stored.part, self._stored.parts)
        return [part for part in parts if len(part) == len(self._stored.part("index"))]

    def _open(self, spell: int) -> list[Future[Any]]:
        """Start to load an item of each file, so that just what the loader needs is decoded.

        The first load may read the whole index. Downloading meanwhile brings MLGO's first batch a
        quarter sooner. Parquet is left to its loader, which may have a copy or want no column.
        """
        files, loads = self.order.files(*self._edges[spell : spell + 2]), []
        if not self._window and not self._stored.part("data").is_parquet():
            loads.append(self._threads.submit(self._download, [*files]))
        items = self.order.items_at(np.array([[places.start] for places in files.values()]))
        loads += [self._threads.submit(self._load, item) for item in items]
        return [*loads, self._threads.submit(self._spell_items, *self._edges[spell : spell + 2])]

    def _load(self, items: Rows) -> None:
        """As a method, this keeps an abandoned stream's files held until they are open."""
        self.order.sampler.load_unpadded(items)

    def _download(self, files: list[int]) -> None:
        """A method for the same reason."""
        self._stored.part("data").prefetch(files)


def _new_threads() -> ThreadPoolExecutor:
    """More threads than the cores keep up with only take memory, and all finish late together."""
    return ThreadPoolExecutor(min(PARALLEL_REQUESTS, _THREADS_PER_CPU * usable_cpus()))


def _is_worker() -> bool:
    """A DataLoader's workers are daemons. All need the same shards, and share them in the cache."""
    return multiprocessing.current_process().daemon


def _overlapping(edges: Sequence[int], first: int, end: int) -> range:
    """Return the numbers of the runs between `edges` that have positions from `first` to `end`."""
    return range(bisect.bisect_right(edges, first) - 1, bisect.bisect_left(edges, end))
