"""Real engines under a monitor, with no services."""

import time
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from hedgerow.config import MetricsConfig
from hedgerow.monitoring.monitor import Monitor
from tests.driver import Driver


class Scrape:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == f"hedgerow_{name}" and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        [sample] = self.select(name, **labels)
        return sample.value

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.select(name, **labels)}

    @property
    def streams(self):
        return {sample.labels["stream"] for sample in self.samples if "stream" in sample.labels}


class Fleet:
    """One partition. It is served from the first scrape on."""

    def __init__(self, *policies, **config):
        self.driver, self.monitor = Driver(*policies, {}), Monitor(MetricsConfig(**config))
        self._targets = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.monitor.serving(None)

    def play(self, stream, forecasts, outcome=0.0, rounds=1, horizons=(None,), ago_s=0):
        """Rounds with this advice. An outcome of None leaves them open."""
        stamp = int(1000 * (time.time() - ago_s))
        for _ in range(rounds):
            target = self._targets[stream] = self._targets.get(stream, 0) + 1
            for horizon in horizons:
                self.driver.advise(target, forecasts, stream, stamp, origin=None, horizon=horizon, complete=True)
            self.driver.settle(target, outcome, stream, stamp, origin=None)

    def text(self):
        if not self.monitor.ready:
            self.monitor.serving({0: self.driver.engine})
        return self.monitor.scrape()

    def scrape(self):
        return Scrape(self.text().decode())


def get(address, path, method="GET"):
    try:
        response = urllib.request.urlopen(urllib.request.Request(f"http://{address}{path}", method=method), timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def long_name(number, letter="𝔁"):  # noqa: RUF001 - four bytes in UTF-8
    return str(number).rjust(256, letter)
