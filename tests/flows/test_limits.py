"""Small files that claim or unpack to a great deal are refused within tight limits."""

import gzip

from tests import support
from tests.flows.workloads import write_workload


def test_a_lying_length_and_a_bomb_are_rejects_of_their_own(tmp_path):
    write_workload(tmp_path / "sims", name="good")
    sizes = write_workload(tmp_path / "sims", name="lying") / "fsize.npy"
    sizes.write_bytes(sizes.read_bytes().replace(b"(90,), }" + b" " * 11, b"(9000000000000,), }"))
    (logs := tmp_path / "logs").mkdir()
    line = b"1 2 3 4 5 6 7 8\n"
    (logs / "good").write_bytes(line)
    (logs / "endless_line.gz").write_bytes(gzip.compress(line) + gzip.compress(b"7" * 10**7) * 300)
    (logs / "endless_flows.gz").write_bytes(gzip.compress(line * 10**6) * 200)
    tables = {
        "paths": {"kind": "flow-paths", "inputs": ["sims"]},
        "flows": {"kind": "flow-logs", "inputs": ["logs"]},
    }
    limits = {"memory_mb": 900, "seconds": 60, "input_mb": 40}
    out = support.build(tmp_path, tables, limits=limits, max_rejected=0.9)
    assert {reject["input"]: reject["code"] for reject in support.rejects(out)} == {
        "sims/lying": "truncated",
        "logs/endless_line.gz": "too-large",
        "logs/endless_flows.gz": "too-large",
    }
