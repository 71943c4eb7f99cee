"""`verify`, repair and `gc`."""

import json
import os
import subprocess
import sys
import tempfile
import time

import pytest

from sysmill.errors import Busy, Fault
from sysmill.io.storage import open_storage
from sysmill.store import gc, runs
from sysmill.store.manifest import hold_version, list_versions, read_manifest
from sysmill.store.temporary import remove_left_behind, temporary_folder
from sysmill.store.verify import find_damage
from tests.pipeline.mill import Mill, groups_of, wait_for
from tests.support import ROOT


def paths_of(mill, version=None):
    return {file["path"] for file in mill.table(version)["files"]}


def test_verify_names_each_damaged_file_and_a_build_restores_its_bytes(any_mill):
    mill = any_mill
    mill.build()
    mill.run("verify")
    by_part = {file["part"]: file["path"] for file in mill.table()["files"]}
    whole = {path: mill.out.read(path) for path in by_part.values()}
    mill.out.put(by_part["data"], b"\0" + whole[by_part["data"]][1:])
    mill.out.put(by_part["index"], whole[by_part["index"]][:-1])
    mill.out.delete([by_part["total"]])

    damaged = json.loads(mill.run("verify", "--json", expect=4).stdout)["damaged"]
    assert {found["file"] for found in damaged} == set(map(mill.out.url, whole))
    mill.out.delete(whole)
    assert not mill.build()["changed"]
    assert {path: mill.out.read(path) for path in whole} == whole


def test_a_damaged_receipt_only_costs_time(mill):
    mill.build()
    for number, path in enumerate(mill.out.list("receipts")):
        content = mill.out.read(path)
        mill.out.put(path, content[:50] if number % 2 else content.replace(b'"rows":', b'"rows":1'))
    report = mill.build()
    assert (report["processed"], report["changed"]) == (20, False)


def test_a_damaged_or_newer_manifest_is_named(mill):
    mill.build()
    path = "manifests/00000001.json"
    content = mill.out.read(path)
    mill.out.put(path, content[:200])
    assert path in mill.run("verify", expect=4).stderr
    mill.out.put(path, content.replace(b'"tables/t/data', b'"tables/../..'))
    assert "not a path inside" in mill.run("files", "t", expect=4).stderr
    mill.out.put(path, content.replace(b'"format": 1', b'"format": 2'))
    assert "Upgrade sysmill" in mill.run("status", expect=2).stderr
    assert "Upgrade sysmill" in mill.run("gc", "--keep", 1, expect=2).stderr


def relabel(table):
    table["files"] = [file | {"split": "train"} for file in table["files"]]


def lose_a_file(table):
    del table["files"][0]


def lose_a_shard(table):
    del table["files"][:2]


@pytest.mark.parametrize("edit", [relabel, lose_a_file, lose_a_shard])
def test_verify_finds_a_manifest_that_contradicts_its_files_even_without_a_checksum(edit):
    storage = open_storage(str(ROOT / "tests/fixtures/format-1"))
    manifest = read_manifest(storage)
    edit(manifest["tables"]["functions"])
    [(file, _)] = find_damage(storage, manifest)
    assert file.endswith("manifests/00000001.json")


def test_verify_finds_a_wrong_crc32c():
    storage = open_storage(str(ROOT / "tests/fixtures/format-1"))
    manifest = read_manifest(storage)
    (entry := manifest["tables"]["functions"]["files"][0])["crc32c"] = 1
    [(file, problem)] = find_damage(storage, manifest)
    assert file.endswith(entry["path"]) and "CRC32C" in problem


def test_published_files_are_read_only_and_verify_finds_any_edit_to_the_manifest(mill):
    mill.build()
    path = "manifests/00000001.json"
    assert not any(os.stat(mill.out.url(p)).st_mode & 0o222 for p in {path, *paths_of(mill)})
    mill.out.put(path, mill.out.read(path).replace(b'"prefix": ""', b'"prefix": "p"'))
    assert "its checksum is wrong" in mill.run("verify", expect=4).stdout


def test_a_run_that_can_no_longer_publish_does_not_hold_up_gc(s3_bucket, monkeypatch):
    mill = Mill(s3_bucket)
    mill.build()
    mill.out.put_json("runs/overtaken/plan.json", {"previous": 0, "detached": True})
    gc.collect(mill.out, keep=1)
    assert not mill.out.list("runs")

    mill.out.put_json("runs/slow/plan.json", {"previous": 1, "detached": False})
    monkeypatch.setattr(runs, "HEARTBEAT_S", 0.05)
    with runs.heartbeat(mill.out, "slow"):
        planned = mill.out.stat("runs/slow/plan.json").modified
        wait_for(lambda: (s := mill.out.stat("runs/slow/alive")) and s.modified > planned + 1)
    beat = mill.out.stat("runs/slow/alive").modified
    monkeypatch.setattr(runs, "_age", lambda stat: beat + runs.SILENT_S - 1 - stat.modified)
    with pytest.raises(Busy):
        gc.collect(mill.out, keep=1)
    monkeypatch.setattr(runs, "_age", lambda stat: beat + runs.SILENT_S + 60 - stat.modified)
    gc.collect(mill.out, keep=1)
    with pytest.raises(Fault, match="abandoned"):
        runs.require_alive(mill.out, "slow")


def test_only_the_temporary_folders_of_dead_processes_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (mine := tmp_path / "sysmill-demo").mkdir()
    script = "from sysmill.store.temporary import *\nwith temporary_folder(): os._exit(0)"
    with temporary_folder() as in_use:
        env = os.environ | {"TMPDIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", script], env=env, check=True)
        assert len([*tmp_path.iterdir()]) == 3
        remove_left_behind()
        assert {*tmp_path.iterdir()} == {mine, in_use}


def test_gc_keeps_the_newest_versions_and_any_that_is_open(mill):
    for number in range(3):
        mill.write("f0.txt", f"edition{number}")
        mill.build()
    needed = paths_of(mill, 1) | paths_of(mill, 3)
    with hold_version(mill.out, 1):
        assert json.loads(mill.run("gc", "--keep", 1, "--json").stdout)["kept"] == [1, 3]
    assert mill.out.list("tables").keys() == needed
    mill.run("gc", "--keep", 1)
    assert mill.out.list("tables").keys() == paths_of(mill)
    assert "It has: 3" in mill.run("status", "--version", 1, expect=2).stderr
    assert mill.build()["processed"] == 0


def test_gc_in_an_object_store_gives_readers_a_day(s3_bucket, monkeypatch):
    mill = Mill(s3_bucket)
    mill.build()
    mill.write("f0.txt", "other")
    mill.build()
    assert gc.collect(mill.out, keep=1).in_use == [1]
    assert mill.groups(version=1) == groups_of(range(20))
    tomorrow = time.time() + 25 * 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: tomorrow)
        gc.collect(mill.out, keep=1)
    assert list_versions(mill.out) == [2]
    assert mill.out.list("tables").keys() == paths_of(mill)
    assert not mill.out.list("runs")


def test_without_a_lock_a_build_and_gc_give_way_to_each_other(s3_bucket):
    mill = Mill(s3_bucket)
    mill.build()
    mill.write("f0.txt", "other")
    with runs.hold_for_gc(mill.out):
        assert "gc is at work" in mill.fail(75)
    mill.out.put_json("runs/elsewhere/plan.json", {"previous": 1, "detached": False})
    with pytest.raises(Busy, match="--abandon elsewhere"):
        gc.collect(mill.out, keep=1)
    mill.run("gc", "--abandon", "elsewhere", "--keep", 1)
    assert mill.build()["version"] == 2


def test_a_detached_run_holds_a_folder_until_it_is_abandoned(mill):
    mill.build()
    mill.out.put_json("runs/away/plan.json", {"detached": True})
    assert "--abandon away" in mill.fail(75)
    mill.run("gc", "--abandon", "away")
    mill.build()
