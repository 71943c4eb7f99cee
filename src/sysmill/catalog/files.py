"""Datasets whose benchmarks are the files below a folder."""

import functools
import os
from abc import abstractmethod
from collections.abc import Iterator
from typing import Unpack

from sysmill.catalog.benchmark import Benchmark
from sysmill.catalog.dataset import About, ListedDataset
from sysmill.catalog.uri import BenchmarkUri, encode
from sysmill.core.errors import UsageError
from sysmill.store.storage import is_url, locate, open_parent, open_storage

_UNNAMEABLE = frozenset({"", ".", ".."})


class TreeDataset(ListedDataset):
    """Each file below `root` that ends in `suffix` is a benchmark, named without the suffix."""

    def __init__(self, name: str | BenchmarkUri, suffix: str, **about: Unpack[About]) -> None:
        super().__init__(name, **about)
        self.suffix = suffix

    @property
    @abstractmethod
    def root(self) -> str:
        """The absolute path or URL of a folder that exists."""

    def location_of(self, path: str) -> str | None:
        """Return the file of the benchmark at `path`, if there is one. Nothing is listed."""
        if not _UNNAMEABLE.isdisjoint(path.split("/")):
            return None
        location = f"{self.root}/{path}{self.suffix}"
        if is_url(location):
            return location if open_storage(self.root).stat(path + self.suffix) else None
        return location if os.path.isfile(location) else None

    def path_for(self, file: str) -> str | None:
        """Return the benchmark's path for a file's path below `root`, if it is a benchmark."""
        path = file.removesuffix(self.suffix)
        is_named = path.rpartition("/")[2] not in _UNNAMEABLE
        return path if is_named and file.endswith(self.suffix) else None

    def benchmark_from_parsed_uri(self, uri: BenchmarkUri) -> Benchmark:
        if self.location_of(path := self.path_of(uri)):
            return self._benchmark(uri, path)
        if (shorter := self.path_for(path)) and self.location_of(shorter):
            raise self._not_found(uri, f"Did you mean {self.name}/{encode(shorter)}?")
        raise self._not_found(uri)

    def _benchmark(self, uri: BenchmarkUri, path: str) -> Benchmark:
        return Benchmark(uri, functools.partial(_read, f"{self.root}/{path}{self.suffix}"))

    def _list(self) -> list[str]:
        files = _objects(self.root) if is_url(self.root) else _files(self.root)
        return list(filter(None, map(self.path_for, files)))


class FilesDataset(TreeDataset):
    """The files below a folder, or below an `s3://` or `gs://` prefix."""

    def __init__(
        self,
        name: str | BenchmarkUri,
        root: str | os.PathLike[str],
        suffix: str = "",
        **about: Unpack[About],
    ) -> None:
        super().__init__(name, suffix, **about)
        self._root = locate(os.fspath(root))

    @functools.cached_property
    def root(self) -> str:
        if not is_url(self._root) and not os.path.isdir(self._root):
            raise UsageError(
                f"{self.name}: {self._root} is not a folder. "
                "Correct it, or check that its disk is mounted."
            )
        return self._root


def _read(location: str) -> bytes:
    if is_url(location):
        storage, name = open_parent(location)
        return storage.read(name)
    with open(location, "rb", buffering=0) as file:
        return file.readall()


def _files(root: str) -> Iterator[str]:
    """Yield each folder's files and then its subfolders'. An unreadable one is an `OSError`."""
    walked = [os.path.join(os.path.realpath(root), "")]
    pending = [""]
    while pending:
        folder, files, folders = pending.pop(), [], []
        with os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                if entry.is_symlink() and not os.path.exists(entry):
                    continue
                if entry.is_file():
                    files.append(folder + entry.name)
                elif entry.is_dir():
                    folders.append(entry)
        yield from sorted(files)
        folders.sort(key=lambda entry: entry.name)
        kept = [entry for entry in folders if not entry.is_symlink() or _is_new(entry.path, walked)]
        pending += [f"{folder}{entry.name}/" for entry in reversed(kept)]


def _is_new(link: str, walked: list[str]) -> bool:
    """Tell whether a link leads neither into nor above a tree that is walked, and note it."""
    real = os.path.join(os.path.realpath(link), "")
    if any(real.startswith(tree) for tree in walked) or walked[0].startswith(real):
        return False
    walked.append(real)
    return True


def _objects(root: str) -> list[str]:
    def folder_then_name(path: str) -> tuple[list[str], str]:
        *folders, name = path.split("/")
        return folders, name

    paths = sorted(open_storage(root).list(""), key=folder_then_name)
    # Consoles mark a folder with an empty object of the same name.
    folders = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "/"}
    return [path for path in paths if path not in folders]
