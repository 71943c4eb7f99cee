import hashlib

import google_crc32c
import pyarrow as pa
import pyarrow.parquet as pq

from sysmill.kinds.parts import ArrowPart, ParquetPart
from sysmill.store import shards

SCHEMA = pa.schema({"n": pa.int64()})


def test_a_full_shard_starts_another_in_every_part_and_names_follow_content(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 2000)
    parts = {"data": ArrowPart(SCHEMA), "index": ParquetPart(SCHEMA)}
    writer = shards.ShardWriter("t", parts, shards.Scratch(tmp_path, is_final=True))
    for start in range(0, 1000, 100):
        rows = pa.table([range(start, start + 100)], schema=SCHEMA)
        writer.write([("train" if start else "test", {"data": rows, "index": rows})])
    drafts = writer.close()

    data = [pa.ipc.open_file(d.local).read_all() for d in drafts if d.entry["part"] == "data"]
    assert data == [pq.read_table(d.local) for d in drafts if d.entry["part"] == "index"]
    assert [len(table) for table in data] == [300, 300, 300, 100]
    assert pa.concat_tables(data)["n"].to_pylist() == [*range(100, 1000), *range(100)]
    for entry, local in drafts:
        digest = hashlib.sha256(local.read_bytes()).hexdigest()
        assert (entry["sha256"], entry["bytes"]) == (digest, local.stat().st_size)
        assert entry["crc32c"] == google_crc32c.value(local.read_bytes())
        assert entry["path"].startswith(f"tables/t/{entry['part']}/{entry['split']}-{digest[:32]}.")
