import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sysmill.reader import counter
from sysmill.reader.batches import Batches
from sysmill.reader.order import EpochPlan


class Numbers:
    """A sampler whose batches are its items."""

    def __init__(self, count):
        self.count, self.loaded = count, []

    def __len__(self):
        return self.count

    def load(self, items, key):
        self.loaded.append(items.tolist())
        return items.tolist()


def epoch(count, size, **options):
    return list(Batches(Numbers(count), EpochPlan(size, **options)))


@settings(deadline=None, derandomize=True, max_examples=300)
@given(count=st.integers(1, 90), size=st.integers(1, 9), ranks=st.integers(1, 7))
def test_ranks_share_out_one_order_in_equally_many_batches(count, size, ranks):
    steps = -(-count // (size * ranks))
    if count < steps * ranks:
        with pytest.raises(ValueError, match="equally many"):
            epoch(count, size, world_size=ranks)
        return
    shares = [epoch(count, size, rank=rank, world_size=ranks) for rank in range(ranks)]
    assert {len(share) for share in shares} == {steps}
    assert all(0 < len(batch) <= size for share in shares for batch in share)
    dealt = [itertools.zip_longest(*step) for step in zip(*shares, strict=True)]
    order = [item for step in dealt for turn in step for item in turn if item is not None]
    assert order == epoch(count, count)[0]
    assert sorted(order) == list(range(count))


def test_drop_last_keeps_only_full_steps():
    options = {"shuffle": False, "world_size": 3, "drop_last": True}
    assert epoch(13, 2, rank=1, **options) == [[1, 4], [7, 10]]
    assert epoch(2, 2, **options) == []


@pytest.mark.parametrize("start", range(8))
def test_resuming_gives_the_rest_and_loads_nothing_before_it(start):
    options, sampler = {"seed": -5, "epoch": 2, "rank": 1, "world_size": 2}, Numbers(41)
    resumed = list(Batches(sampler, EpochPlan(4, start=start, **options)))
    assert resumed == sampler.loaded == epoch(41, 4, **options)[start:]


def test_batches_are_a_sequence():
    batches = Batches(Numbers(10), EpochPlan(3))
    listed = list(batches)
    assert (batches[-1], list(batches[1::2]), list(batches)) == (listed[-1], listed[1::2], listed)
    with pytest.raises(IndexError):
        batches[4]


def test_seed_and_epoch_each_change_the_order():
    orders = {tuple(epoch(50, 50, seed=s, epoch=e)[0]) for s in (0, 1, 2**70) for e in (0, 1)}
    assert len(orders) == 6
    assert epoch(50, 50, seed=np.int32(1)) == epoch(50, 50, seed=1)


def test_every_order_of_a_few_rows_is_equally_likely():
    seen = Counter(tuple(epoch(4, 4, epoch=e)[0]) for e in range(12_000))
    chi_square = sum((count - 500) ** 2 / 500 for count in seen.values())
    assert len(seen) == 24 and chi_square < 50  # 23 degrees of freedom: p = 0.001


def test_a_large_shuffle_leaves_no_trace_of_neighbours():
    count = 300_007
    order = Batches(Numbers(count), EpochPlan(count)).items(0)
    assert (np.sort(order) == np.arange(count)).all()
    for first, second in ((np.arange(count), order), (order[:-1], order[1:])):
        cells = np.histogram2d(first, second, bins=32)[0]
        assert 800 < ((cells - cells.mean()) ** 2 / cells.mean()).sum() < 1120  # 961 expected


def test_the_order_of_a_seed_and_epoch_never_changes():
    # A run that resumes under a newer sysmill must continue with the same order.
    assert epoch(1000, 6, seed=7, epoch=3)[0] == [531, 419, 495, 344, 190, 690]


def split_mix(seed, number):
    state = (seed + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> shift) * factor % 2**64
    return state


@pytest.mark.parametrize("count", [0, 1, 2, 256, 257, 258, 1000])
def test_mixing_is_fisher_and_yates(count):
    expected, values = list(range(count)), np.arange(count)
    for last in range(count - 1, 0, -1):
        other = (split_mix(5, last) >> 1) % (last + 1)
        expected[last], expected[other] = expected[other], expected[last]
    counter.mix(5, values)
    assert values.tolist() == expected
