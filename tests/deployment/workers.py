"""A worker under test: a process, as users run it, or a thread."""

import signal
import subprocess
import threading
import urllib.request

from deploy.stack import free_port
from hedgerow.errors import HedgerowError
from hedgerow.observer import Observer
from hedgerow.service.serve import serve
from tests.deployment.waiting import PATIENCE_S, eventually


class WorkerProcess:
    """`hedgerow run`, for tests that send signals, or read its log or its port."""

    def __init__(self, command, log):
        self.log, self.address = log, f"127.0.0.1:{free_port()}"
        with log.open("w") as output:
            self.process = subprocess.Popen([*command, "--listen", self.address], stdout=output, stderr=output)

    def is_alive(self):
        return self.process.poll() is None

    def output(self):
        return self.log.read_text()

    def wait_until_serving(self):
        eventually(lambda: '"serving"' in self.output() or not self.is_alive())
        assert self.is_alive(), self.output()
        return self

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.address}{path}", timeout=PATIENCE_S) as response:
            return response.read().decode()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()


class WorkerThread(Observer):
    """A worker in the test's own process. It starts far quicker, and the test can patch it and count its work."""

    def __init__(self, config, accept_loss):
        super().__init__()
        self.partitions, self.work, self.error = None, [], None
        self.rewinds = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(config, accept_loss), daemon=True)
        self._thread.start()

    def _run(self, config, accept_loss):
        try:
            serve(config, self, self._stopping.is_set, accept_loss)
        except Exception as error:
            self.error = error

    def serving(self, engines):
        self.partitions = None if engines is None else sorted(engines)

    def committed(self, work, took_s):
        self.work += work

    def rewound(self):
        self.rewinds += 1

    def is_alive(self):
        return self._thread.is_alive()

    def total(self, name):
        """The sum of one field of `Work` over its commits."""
        return sum(getattr(work, name) for work in self.work)

    def wait_until_serving(self):
        eventually(lambda: self.partitions is not None or self.error)
        assert self.error is None, repr(self.error)
        return self

    def last_words(self):
        """The message with which it stops by itself."""
        self._thread.join(PATIENCE_S)
        assert isinstance(self.error, HedgerowError), repr(self.error)
        message, self.error = str(self.error), None
        return message

    def stop(self):
        self._stopping.set()
        self._thread.join(PATIENCE_S)
        assert not self._thread.is_alive(), "the worker hangs"
        assert self.error is None, repr(self.error)
