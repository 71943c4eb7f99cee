import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sysmill
from sysmill.reader import hf
from sysmill.reader.exports import export
from tests.reader.graphs import dense, plain
from tests.reader.rows import numbered, write_rows
from tests.support import ROOT

RELEASED = sysmill.open(ROOT / "tests/fixtures/format-1")


@pytest.mark.parametrize("name", RELEASED.tables)
def test_the_stream_of_every_kind_has_the_records_values(name):
    whole = RELEASED.table(name)
    for table in (whole, whole.select([len(whole) - 1, 0, 0]), whole.select([])):
        lines = pa.table(table).to_pylist()
        assert len(lines) == len(table)
        for line, record in zip(lines[:20], table, strict=False):
            assert len(line.keys() & record.keys()) > 1 and {"input", "split"} < line.keys()
            for key in line.keys() & record.keys():
                np.testing.assert_array_equal(line[key], record[key])


@pytest.mark.parametrize("name", RELEASED.tables)
def test_stats_of_every_kind_are_numpys(name):
    table = RELEASED.table(name)
    batch, stats = table.take(range(len(table))), table.stats()
    assert stats and "row" not in stats
    for key, found in stats.items():
        values = batch[key].astype(float)
        if np.all(found.present == len(values)):
            expected = [summary(values, axis=0) for summary in (np.mean, np.std, np.min, np.max)]
            np.testing.assert_allclose(found[:4], expected, rtol=1e-9, atol=1e-9)


def test_a_stream_without_columns_is_refused_rather_than_empty():
    with pytest.raises(sysmill.UsageError, match="no column was picked"):
        RELEASED.table(RELEASED.tables[0], columns=[]).to_arrow()


def test_stats_leave_out_nulls_and_padding(tmp_path, dataset, rows):
    even = write_rows(tmp_path, [700, 1, 500]).stats()["even"]
    assert even == pytest.approx((600, np.arange(0, 1201, 2).std(), 0, 1200, 601))
    feat = dataset.table("functions", pad=12).stats()["feat"]
    np.testing.assert_allclose(feat.std, np.concatenate([*map(dense, rows)]).std(axis=0))


def test_files_are_those_of_the_version_and_the_rows(tmp_path):
    old = write_rows(tmp_path, [3, 4, 5])
    write_rows(tmp_path, [6])
    assert pq.read_table(old.files()).equals(numbered(0, 12))
    first = pq.read_table(old.files()[0])["number"].to_pylist()
    assert old.where(number=first).files() == old.files()[:1]
    with pytest.raises(sysmill.UsageError, match="hold other rows too"):
        old.where(number=[0, 11]).files()
    with pytest.raises(sysmill.UsageError, match="Did you mean 'index'"):
        old.files("indx")


def test_a_notebook_shows_values_as_text(table):
    labelled = table.join({"binary": ["tool", "lib"], "<i>": ["<b>", "<b>"]}, on="binary")
    page = labelled._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page and "float32 [" in page
    assert "<td>binary-graphs</td>" in table.dataset._repr_html_()


def test_the_hf_layout_has_each_splits_rows(dataset, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(hf, "FILE_BYTES", 20_000)
    export(dataset, "functions", "hf", str(tmp_path / "hf"))
    for split, name in {"train": "train", "val": "validation", "test": "test"}.items():
        assert f'"data/{name}-*.parquet"' in (tmp_path / "hf/README.md").read_text()
        written = pq.read_table(sorted(tmp_path.glob(f"hf/data/{name}-*.parquet")))
        for key in ("address", "tokens"):
            assert written[key].to_pylist() == [row[key] for row in rows if row["split"] == split]
    assert len(list(tmp_path.glob("hf/data/train-*"))) > 1


def test_a_regraph_folder_streams_too(dataset, tmp_path):
    export(dataset, "functions", "regraph", str(tmp_path / "regraph"))
    table = sysmill.reader.open_regraph(tmp_path / "regraph").table("functions", split="val")
    assert pa.table(table)["feat"][3].as_py() == plain(table[3]["feat"])
    assert "content" in repr(table)
