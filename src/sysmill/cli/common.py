"""The options and the ways of printing that commands share."""

import json
from collections.abc import Sequence

import click

version_option = click.option(
    "--version", type=click.IntRange(min=1), help="Read this version, not the newest."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


def printable(text: str) -> str:
    """Keep a name from an input from steering the terminal, or from failing to print."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def echo_json(value: object) -> None:
    click.echo(json.dumps(value))


def echo_columns(rows: Sequence[Sequence[object]], text_columns: int) -> None:
    """Print rows aligned: the text columns to the left, the figures after them to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = (
            cell.ljust(width) if at < text_columns else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        click.echo("  ".join(aligned).rstrip())


def human_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
