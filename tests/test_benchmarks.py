import subprocess
import sys
from pathlib import Path


def test_the_benchmarks_import_and_list_their_sections():
    command = [sys.executable, "-m", "benchmarks", "--list"]
    listed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert "other reader" in listed.splitlines()
