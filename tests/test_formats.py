"""A dataset of each released format opens, whole, with the values that it had at its release."""

import hashlib
import json

import numpy as np
import pytest

import sysmill
from sysmill.store.manifest import FORMAT
from tests import support

EXPECTED = "expected.json"


def fingerprints(out):
    """For each table, a hash of each key's values over all rows."""
    dataset, found = sysmill.open(out), {}
    for name in dataset.tables:
        table = dataset.table(name)
        records = [table[row] for row in range(len(table))]
        found[name] = {key: digest([record[key] for record in records]) for key in records[0]}
    return found


def digest(values):
    plain = [np.asarray(value).tolist() for value in values]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_format_verifies_and_reads_the_same(number):
    out = support.ROOT / f"tests/fixtures/format-{number}"
    support.sysmill("verify", out)
    assert [reject["code"] for reject in support.rejects(out)] == ["truncated"]
    found = fingerprints(out)
    for table, expected in json.loads((out / EXPECTED).read_text()).items():
        assert expected.items() <= found[table].items()
        [batch] = sysmill.open(out).table(table).batches(1000)
        assert len(batch["row"]) > 0
