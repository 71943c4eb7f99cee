"""Matplotlib's figures in one style, and the plots that several kinds draw."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"]

_STYLE = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.hashsalt": "sysmill",  # or ids would differ from run to run
    "text.parse_math": False,  # a `$` in a name is a `$`
}


@contextlib.contextmanager
def figure(width: float, height: float) -> Iterator[Any]:
    """Yield a figure, sized in inches, to draw on and save within the block."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def label(name: object, most: int = 60) -> str:
    """Return a name from an input as one short line that any file format can hold."""
    text = "".join(c if c.isprintable() else "?" for c in str(name)[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def logarithmic(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers."""
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
    axis.set_major_locator(
        ticker.LogLocator(subs=steps) if high > 2 * low else ticker.AutoLocator()
    )
    axis.set_major_formatter(ticker.EngFormatter(sep="") if low > 0.5 else "{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def histogram(axes: Any, sizes: NDArray[Any], of: str, counting: str) -> None:
    """Draw how whole numbers from 1 up are spread."""
    edges = np.unique(np.geomspace(max(sizes.min(), 1), sizes.max() + 1, 25).round())
    axes.bar(edges[:-1], np.histogram(sizes, edges)[0], np.diff(edges), align="edge", ec="white")
    axes.set(xscale="log", xlabel=of, ylabel=counting)
    axes.yaxis.get_major_locator().set_params(integer=True)
    logarithmic(axes.xaxis)


def bucket_names(edges: Sequence[int]) -> list[str]:
    """Name the buckets of flow size that these edges make."""
    return [*(f"< {edge:,} B" for edge in edges), f"≥ {edges[-1]:,} B" if edges else "all"]


def by_size(axes: Any, edges: Sequence[int], values: NDArray[Any], of: str, **style: Any) -> None:
    """Draw a value for each bucket of flow size as steps. NaN leaves a gap."""
    ends = [min([100, *(edge / 2 for edge in edges)]), *edges, max([2e5, *(4 * e for e in edges)])]
    axes.stairs(values, ends, baseline=None, linewidth=1.6, **style)
    axes.set(xscale="log", xlabel="flow size (bytes)", ylabel=of)
    axes.legend()
    logarithmic(axes.xaxis)


def middle_and_tail(percentiles: Sequence[float]) -> dict[str, int]:
    """Return the names and places of the percentiles nearest to 50 and 99."""
    places = (int(np.abs(np.array(percentiles) - aim).argmin()) for aim in (50, 99))
    return {f"p{percentiles[place]:g}": place for place in places}
