"""The elements that the flow transforms emit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PathSample(NamedTuple):
    """One ns-3 run of a workload: a row of `data` with its rows of `workloads` and `index`."""

    input: str
    group: str
    workload: str
    sample: str
    params: NDArray[np.float32]
    target: NDArray[np.float32]
    target_counts: NDArray[np.int64]
    n_hosts: int
    n_flows: int
    n_unfinished: int
    n_foreground: int
    link_rate: float
    flowsim: str
    maps: NDArray[np.float32]
    counts: NDArray[np.int64]


class Flow(NamedTuple):
    """One flow of a completion log. What the log does not say is None."""

    input: str
    group: str
    flow: int
    src: str | None
    dst: str | None
    dport: int | None
    size: int | None
    start_ns: float | None
    fct_ns: float | None
    ideal_ns: float | None
    slowdown: float | None
