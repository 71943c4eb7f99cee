import subprocess
import sys

FORKING = """
import os, signal, time
from sysmill.flows.logs import threads

list(threads.in_order(time.sleep, [0.01] * 9))
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    print(*threads.in_order(abs, range(-3, 0)))
"""


def test_a_forked_process_gets_threads_of_its_own():
    run = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, check=True)
    assert run.stdout == b"3 2 1\n"
