import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sysmill.flows.logs import parquet


@pytest.mark.parametrize("n_groups", [1, 2, 20])
def test_row_groups_encoded_apart_make_the_file_that_pyarrow_writes(monkeypatch, n_groups):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 600)
    rng = np.random.default_rng(n_groups)
    batches = [
        pa.record_batch(
            {
                "name": pa.array(rng.integers(9, size=500)).cast("string").dictionary_encode(),
                "whole": rng.integers(-(2**62), 2**62, 500),
                "real": pa.array(rng.random(500), mask=rng.random(500) < 0.1),
            }
        )
        for _ in range(n_groups)
    ]
    schema, settings = batches[0].schema, {"compression": "zstd", "use_dictionary": ["name"]}
    ours, theirs = io.BytesIO(), io.BytesIO()
    part = parquet.JoinedParquet(schema, settings)
    writer = part.writer(ours)
    with pq.ParquetWriter(theirs, schema, store_schema=False, **settings) as oracle:
        for number, batch in enumerate(batches):
            writer.write(part.encode([batch]) if number % 3 else batch)
            oracle.write_batch(batch)
    assert writer.close() == 500 * n_groups
    assert ours.getvalue() == theirs.getvalue()
