"""Storage in S3 or GCS, through obstore."""

import contextlib
import errno
import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from obstore import exceptions

from sysmill.errors import BadInput, UsageError
from sysmill.io.backend import Moved, Stat, Storage
from sysmill.io.buckets import RETRY_S, open_bucket
from sysmill.io.threads import in_parallel
from sysmill.io.uploads import PART_BYTES, UploadWindow

CHUNK_BYTES = 256 << 10
"""`malloc` reuses the pages of chunks this small. With 1 MB it often faults in fresh ones."""
CREATE_PAUSES_S = (0.1, 0.5, 2, 5, 10)

_uploads = UploadWindow()
_WRONG_REGION = re.compile("redirect without LOCATION|400 Bad Request")
_BAD_KEY = re.compile(r'Path "(.*?)"(?: contained|: Encountered)', re.DOTALL)


class ObjectStorage(Storage):
    is_local = False

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._scheme, _, rest = location.partition("://")
        self._bucket_name, _, folder = rest.partition("/")
        self._prefix = f"{folder}/" if folder else ""

    def list(self, folder: str) -> dict[str, Stat]:
        found = self._ask(
            folder, lambda b, key: b.reader.list(key or None, chunk_size=1000).collect()
        )
        below = (meta for meta in found if meta["path"].startswith(self._prefix))
        return {meta["path"].removeprefix(self._prefix): _stat(meta) for meta in below}

    def stat(self, path: str) -> Stat | None:
        try:
            return _stat(self._ask(path, lambda bucket, key: bucket.reader.head(key)))
        except FileNotFoundError:
            return None
        except BadInput:  # only a listing gives the size of a transcoded object
            return self.list(path.rpartition("/")[0]).get(path)

    def read(self, path: str) -> bytes:
        return b"".join(self.chunks(path))

    def download(self, path: str, to: Path) -> None:
        with to.open("wb") as file:
            file.writelines(self.chunks(path))

    def chunks(self, path: str, stamp: str | None = None, end: int = 0) -> Iterator[memoryview]:
        """Stream a file, or its first `end` bytes. Raise `Moved` if it lacks the given stamp.

        obstore resumes a broken download only early on. This goes on for as long as bytes come.
        """
        received = 0
        while True:
            options: dict[str, Any] = {"if_match": f'"{stamp}"'} if stamp else {}
            if received or end:
                options["range"] = (received, end) if end else {"offset": received}
            reply = self._ask(path, lambda b, key, given=options: b.reader.get(key, options=given))
            stamp, before = _stat(reply.meta).stamp, received
            try:
                with self._failures(path):
                    for chunk in reply.stream(CHUNK_BYTES):
                        received += len(chunk)
                        yield memoryview(chunk)
                return
            except OSError:
                if received == before:
                    raise

    def put(self, path: str, content: bytes | Path, mode: str = "overwrite") -> None:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        with _uploads.turn(size) as parts:
            how = {"mode": mode, "chunk_size": PART_BYTES, "max_concurrency": parts}
            self._ask(path, lambda bucket, key: bucket.writer.put(key, content, **how))

    def put_files(self, files: Mapping[str, Path]) -> None:
        in_parallel(lambda path: self.put(path, files[path]), files)

    def create(self, path: str, content: bytes) -> bool:
        """After any error the object itself decides.

        The reply to a write that took effect may be lost, and S3's 409 only means "try again".
        """
        deadline, pauses = time.monotonic() + RETRY_S, iter(CREATE_PAUSES_S)
        while True:
            try:
                self.put(path, content, mode="create")
                return True
            except OSError as error:
                with contextlib.suppress(FileNotFoundError):
                    return self.read(path) == content
                pause = next(pauses, None)
                if not pause or isinstance(error, PermissionError) or time.monotonic() > deadline:
                    raise
                time.sleep(pause)

    def require_create(self, existing: str) -> None:
        try:
            self.put(existing, b"", mode="create")
        except FileExistsError:
            return
        except OSError as error:
            if "501 Not Implemented" not in str(error):
                raise
        raise UsageError(
            f"the store of {self.location} does not enforce conditional writes (If-None-Match), so "
            "one build could replace another's version. Upgrade the store, or build into a folder."
        )

    def delete(self, paths: Iterable[str]) -> None:
        def delete_one(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._ask(path, lambda bucket, key: bucket.reader.delete(key))

        in_parallel(delete_one, paths)

    def _ask(self, path: str, request: Callable[..., Any]) -> Any:
        """Return `request(bucket, key)`, asking again if the bucket is in another region."""
        with self._failures(path):
            bucket = open_bucket(self._scheme, self._bucket_name)
            client, send = bucket.writer, functools.partial(request, bucket, self._prefix + path)
            try:
                return send()
            except exceptions.BaseError as error:
                if _WRONG_REGION.search(str(error)):
                    bucket.follow_region()
                if bucket.writer is client:  # neither this thread nor another found a new region
                    raise
            return send()

    @contextlib.contextmanager
    def _failures(self, path: str) -> Iterator[None]:
        """Raise what a folder would, in one line that names the file."""
        url = self.url(path)
        try:
            yield
        except exceptions.PreconditionError as error:
            raise Moved(url) from error
        except exceptions.AlreadyExistsError as error:
            raise FileExistsError(errno.EEXIST, "The object exists or is in use", url) from error
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket", url) from error
        except (exceptions.BaseError, ValueError) as error:
            raise self._explained(error, url) from error

    def _explained(self, error: Exception, url: str) -> Exception:
        text = str(error)
        cause = " ".join(text.partition("Debug source:")[0].split())
        if "MissingContentLength" in text:
            return BadInput(
                "unreadable",
                "the store sends it without a length, as GCS does when it decompresses an object "
                "that has Content-Encoding: gzip. Upload it again without that encoding.",
            )
        if key := _BAD_KEY.search(text):
            return UsageError(
                f"{self._scheme}://{self._bucket_name}: the key {key[1]!r} has `//`, a part `.` or "
                "`..`, or a control character, and cannot be listed or read. Rename or delete it."
            )
        if "BadScheme" in text:
            variable = "AWS_ALLOW_HTTP" if self._scheme == "s3" else "GOOGLE_ALLOW_HTTP"
            cause = f"the endpoint is not https://. If that is meant, set {variable}=true."
        if "error sending request" in text:
            cause += ". The store did not answer: check the network and the endpoint, and try again"
        is_denied = isinstance(error, exceptions.PermissionDeniedError)
        return OSError(errno.EACCES if is_denied else errno.EIO, cause, url)


def _stat(meta: Mapping[str, Any]) -> Stat:
    # Listings and single requests do not agree on the quotes around an ETag.
    return Stat(meta["size"], meta["e_tag"].strip('"'), meta["last_modified"].timestamp())
