"""Files of the cache, which processes and versions of a dataset share."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from sysmill.core.errors import Fault


def cached_file(
    path: Path, is_whole: Callable[[Path], bool], write: Callable[[Path], None]
) -> Path:
    """Return `path`, first having `write` fill a draft of it unless it is there and whole.

    One process writes while the others wait, and none sees a part of the file.
    """
    if not (path.exists() and is_whole(path)):
        draft = path.with_name(f"{path.name}.tmp")
        with _locked(draft) as descriptor:
            if not (path.exists() and is_whole(path)):
                write(draft)
                os.fsync(descriptor)
                draft.replace(path)
    return path


@contextlib.contextmanager
def _locked(draft: Path) -> Iterator[int]:
    """The draft is its own lock, so the next writer takes over what a killed one left."""
    while True:
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            file = draft.open("ab")
        except OSError as error:
            raise Fault(
                f"cannot write to the cache {draft.parent}: {error.strerror}. Set SYSMILL_CACHE, "
                "or `cache` in `sysmill.open`, to a folder that you may write."
            ) from None
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file.fileno(), draft):  # or else the last holder moved it
                try:
                    yield file.fileno()
                finally:
                    if _is_at(file.fileno(), draft):
                        draft.unlink()
                return


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
