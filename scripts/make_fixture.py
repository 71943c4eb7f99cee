"""Build a small dataset of every kind into a new folder, with what the reader gives for it.

    python -m scripts.make_fixture tests/fixtures/format-N

Run it once for each new format. It needs clang-22.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import DEMO, build
from tests.test_formats import EXPECTED, fingerprints

SOURCE = "static int twice(int x) { return 2 * x; }\nint f(int x) { return twice(x) + twice(3); }\n"
FLOWS = "size,fct,ideal\n100,2000,1000\n20000,90000,30000\n"
TABLES = {
    "logs": {"kind": "mlgo-logs", "inputs": ["logs/lua/lzio.*", "logs/lua/lmem.*"]},
    "corpus": {"kind": "mlgo-corpus", "inputs": ["compile_commands.json"], "clang": "clang-22"},
    "paths": {"kind": "flow-paths", "inputs": ["sims/shard[01]_*"]},
    "flows": {"kind": "flow-logs", "inputs": ["fct.csv", "fct-cut.csv.gz"]},
    "functions": {"kind": "binary-graphs", "inputs": ["bin/*arm_32_O2*"], "max_nodes": 8},
}
TABLES["logs"]["vocab_buckets"] = TABLES["corpus"]["vocab_buckets"] = 4

if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(shutil.copytree(DEMO, f"{folder}/work"))
        (work / "f.c").write_text(SOURCE)
        (work / "fct.csv").write_text(FLOWS)
        (work / "fct-cut.csv.gz").write_bytes(b"\x1f\x8b\x08")
        command = ["clang-22", "-Oz", "-Xclang", "-fembed-bitcode=all", "-c", "f.c", "-o", "f.o"]
        subprocess.run(command, cwd=work, check=True)
        entry = {"directory": str(work), "arguments": command, "file": "f.c"}
        (work / "compile_commands.json").write_text(json.dumps([entry]))
        out = build(work, TABLES, max_rejected=0.5)
        for name in ("manifests", "tables"):
            shutil.copytree(out / name, target / name)
    shutil.copy(DEMO / "logs/LICENSE-lua.txt", target)
    (target / EXPECTED).write_text(json.dumps(fingerprints(target), indent=1) + "\n")
