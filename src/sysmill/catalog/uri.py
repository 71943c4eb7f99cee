"""The names of datasets and benchmarks."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qs, quote, unquote, urlencode

# Not `urlsplit`, which drops tabs and line ends, and takes a name with brackets for an address.
_PARTS = re.compile(r"(?:([A-Za-z][\w+.-]*)://)?([^/?#]*)([^?#]*)\??([^#]*)#?(.*)", re.S | re.A)
_PLAIN = re.compile(r"[A-Za-z0-9_./~-]*")


def is_plain(path: str) -> bool:
    """Tell whether a URI spells a path as it is."""
    return _PLAIN.fullmatch(path) is not None


def encode(path: str) -> str:
    """Return a path as a URI spells it. A file name that is not UTF-8 keeps its bytes."""
    return path if is_plain(path) else quote(path, errors="surrogateescape")


def decode(text: str) -> str:
    return unquote(text, errors="surrogateescape")


@functools.total_ordering
@dataclass(frozen=True, init=False, eq=False, repr=False)
class BenchmarkUri:
    """`[scheme://]dataset[/path][?params][#fragment]`. It compares as its canonical text does.

    >>> uri = BenchmarkUri.from_string("cbench-v1/n%231?k=1&k=2")
    >>> uri.scheme, uri.dataset, uri.path, uri.params
    ('benchmark', 'cbench-v1', '/n#1', {'k': ['1', '2']})
    """

    scheme: str
    dataset: str
    path: str
    """Decoded, and either empty or with its leading `/`."""
    query: str
    """`params`, encoded."""
    fragment: str

    def __init__(
        self,
        scheme: str,
        dataset: str,
        path: str = "",
        params: Mapping[str, Sequence[str]] | None = None,
        fragment: str = "",
    ) -> None:
        vars(self).update(
            scheme=scheme.lower(),
            dataset=dataset,
            path=f"/{path}" if path and path[0] != "/" else path,
            query=urlencode(params, doseq=True, errors="surrogateescape") if params else "",
            fragment=fragment,
        )

    @classmethod
    def from_string(cls, uri: "str | BenchmarkUri", default_scheme: str = "benchmark") -> Self:
        if isinstance(uri, cls):
            return uri
        [(scheme, dataset, path, query, fragment), *_] = _PARTS.findall(str(uri))
        params = parse_qs(query, errors="surrogateescape") if query else None
        return cls(scheme or default_scheme, decode(dataset), decode(path), params, fragment)

    @classmethod
    def canonicalize(cls, uri: "str | BenchmarkUri") -> str:
        return str(cls.from_string(uri))

    @property
    def params(self) -> dict[str, list[str]]:
        """Each key's values, in order. Changing the result does not change the URI."""
        return parse_qs(self.query, errors="surrogateescape")

    @property
    def dataset_name(self) -> str:
        """`scheme://dataset`."""
        return f"{self.scheme}://{_encode_dataset(self.dataset)}"

    def __str__(self) -> str:
        query = self.query and f"?{self.query}"
        fragment = self.fragment and f"#{self.fragment}"
        return f"{self.dataset_name}{encode(self.path)}{query}{fragment}"

    def __repr__(self) -> str:
        return f"<BenchmarkUri {self}>"

    def __hash__(self) -> int:
        return hash(str(self))

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, BenchmarkUri | str) else NotImplemented

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other) if isinstance(other, BenchmarkUri | str) else NotImplemented


@functools.lru_cache(maxsize=1024)
def _encode_dataset(dataset: str) -> str:
    return quote(dataset, safe="+:@", errors="surrogateescape")
