"""Where sysmill caches, and the hash of its own source, which names what is cached."""

import functools
import hashlib
import os
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def cache_folder() -> Path:
    """Return `$SYSMILL_CACHE`, else `~/.cache/sysmill`."""
    return Path(os.environ.get("SYSMILL_CACHE") or Path.home() / ".cache" / "sysmill")


@functools.cache
def source_hash(folder: str | Path) -> str:
    """Return a hash of the Python files in a folder. A relative one, such as `mlgo`, is ours."""
    root, digest = PACKAGE / folder, hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + b"\0")
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
