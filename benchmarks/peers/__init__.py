"""The jobs that Hedgerow is measured against. Each is installed on first use."""

import subprocess
import sys
from pathlib import Path

from deploy.stack.programs import cache_folder

HERE = Path(__file__).resolve().parent
_PYTHON_PEERS = {"quix": ("quixstreams==3.28.1", "quix_job.py"), "river": ("river", "river_loop.py")}


def command(peer: str) -> list[str]:
    if peer == "floor":
        return [sys.executable, str(HERE / "floor.py")]
    home = cache_folder() / "peers" / peer
    if peer in _PYTHON_PEERS:
        package, script = _PYTHON_PEERS[peer]
        steps = [[sys.executable, "-m", "venv", str(home)], [f"{home}/bin/pip", "-q", "install", package]]
        run = [f"{home}/bin/python", str(HERE / script)]
    else:
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={home}"]
        steps = [["mvn", "-B", "-q", "-f", str(HERE / "pom.xml"), *copy]]
        run = ["java", "-cp", f"{home}/*", str(HERE / "StreamsJob.java")]
    if not (home / "ready").exists():
        for step in steps:
            subprocess.run(step, check=True, stdout=subprocess.DEVNULL)
        (home / "ready").touch()
    return run
