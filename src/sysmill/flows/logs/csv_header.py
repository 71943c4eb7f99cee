"""Find a table's header, and with it the table's delimiter and columns."""

import csv
import re
from collections.abc import Mapping
from typing import NamedTuple, get_args

from sysmill.core.errors import BadInput
from sysmill.flows.options import CsvColumn

MAX_TITLE_LINES = 50
DELIMITERS = ",;\t| "

_NUMBER = re.compile(r"\s*[-+.]?[0-9]")


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    places: dict[CsvColumn, list[int]]
    """The cells that name each known column."""

    @property
    def has_results(self) -> bool:
        return "fct" in self.places or "slowdown" in self.places


def find_header(head: bytes, renamed: Mapping[CsvColumn, str]) -> Header | None:
    """Return the last line above the first row that names `size`, and `fct` or `slowdown`.

    Titles may stand above it, and may even hold those words. Failing that, return a first line
    that names `size`.
    """
    found = None
    for number, line in enumerate(head.splitlines()[: MAX_TITLE_LINES + 1], 1):
        text = line.decode(errors="replace")
        if found and found.has_results and _is_row(text, found):
            break
        if "size" in _plain(text) or _plain(renamed.get("size", "size")) in _plain(text):
            for delimiter in DELIMITERS:
                cells = split_cells(text, delimiter)
                header = Header(number, delimiter, cells, _places(cells, renamed))
                if "size" in header.places and header.has_results:
                    found = header
                    break
                if "size" in header.places and number == 1:
                    found = found or header
    return found


def require_header(head: bytes, renamed: Mapping[CsvColumn, str]) -> Header:
    """Return a header that has each column that is needed or renamed, and has it once."""
    header = find_header(head, renamed)
    remedy = 'Name the columns, as in columns = {size = "flowsize", fct = "duration"}.'
    if header is None:
        raise BadInput("unsupported", f"no header names size, and fct or slowdown. {remedy}")
    place = f"line {header.line}: the header {header.cells!r:.200}"
    if not header.has_results:
        raise BadInput("unsupported", f"{place} names neither fct nor slowdown. {remedy}")
    for column, name in renamed.items():
        if column not in header.places:
            raise BadInput("unsupported", f"{place} has no {name!r}, which `columns` asks for.")
    for column, cells in header.places.items():
        if len(cells) > 1:
            raise BadInput("malformed", f"{place} names {column} twice. Rename one of them.")
    return header


def split_cells(line: str, delimiter: str) -> list[str]:
    """Split one line. The delimiter " " stands for any run of spaces and tabs."""
    line = " ".join(line.split()) if delimiter == " " else line
    try:
        return next(csv.reader([line], delimiter=delimiter))
    except csv.Error:  # a cell of over 128 kB
        return []


def _is_row(line: str, header: Header) -> bool:
    cells = split_cells(line, header.delimiter)
    return any(_NUMBER.match(cell) for cell in cells[header.places["size"][0] :])


def _places(cells: list[str], renamed: Mapping[CsvColumn, str]) -> dict[CsvColumn, list[int]]:
    names = [_plain(cell) for cell in cells]
    taken = {_plain(name) for name in renamed.values()}
    places = {}
    for column in get_args(CsvColumn):
        wanted = _plain(renamed.get(column, column))
        if wanted not in names:  # one table may hold the logs of several simulators
            wanted = column
        if wanted in names and (wanted not in taken or wanted == _plain(renamed.get(column, ""))):
            places[column] = [at for at, name in enumerate(names) if name == wanted]
    return places


def _plain(name: str) -> str:
    """Return a name without what people vary: case, spaces, joiners and quotes."""
    return re.sub(r"""[\s_\-#"']""", "", name).casefold()
