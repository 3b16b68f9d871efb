import subprocess
import sys


def test_the_client_and_the_combiner_need_no_fork():
    """As on Windows. The standard library's own modules are loaded first, since they know the platform."""
    program = """
import concurrent.futures.thread, logging, os, random, sys
del os.fork, os.register_at_fork
sys.modules["fcntl"] = None
from hedgerow import Client, Combiner
Client("127.0.0.1:1")
print(Combiner("mean").advise(1, {"a": 1, "b": 3}).value)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2.0\n"
