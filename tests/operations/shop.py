"""A deployment whose operator's commands run in the tests' own process, which saves a second for each."""

import json
import time
from itertools import groupby

from click.testing import CliRunner

from hedgerow.cli.main import main
from tests.deployment import Deployment, eventually

POLICY = {"rule": "ml_poly"}
CONFIG = '[[policy]]\nrule = "ml_poly"\n'


class Shop(Deployment):
    def __init__(self, kafka, redis_url, name, folder, config=CONFIG):
        super().__init__(kafka, redis_url, name, folder, config)
        self.stamp = int(1000 * time.time()) - 3_600_000

    def run(self, *arguments, status=0, **options):
        result = CliRunner().invoke(main, [*map(str, arguments), *self.options], catch_exceptions=False, **options)
        assert status in (None, result.exit_code), result.output
        return result

    def inspect(self, stream):
        result = self.run("inspect", "--json", stream, status=None)
        return json.loads(result.stdout) if result.exit_code == 0 else {}

    def play(self, events):
        """Send events a millisecond apart, so that they become visible in that order on both topics."""
        for _, run in groupby(events, lambda event: "forecasts" in event):
            for event in run:
                self.stamp += 1
                self.send(event, timestamp=self.stamp)
            self.flush()

    def wait_for(self, stream, rounds):
        return eventually(lambda: (learner := self.inspect(stream)).get("rounds") == rounds and learner)

    def letters(self, *options):
        return [json.loads(line) for line in self.run("dead-letters", "--json", *options).stdout.splitlines()]

    def resend(self, letters, status=0):
        return self.run("dead-letters", "--resend", "-", input="\n".join(map(json.dumps, letters)), status=status)
