"""A policy changes across the restart of a real worker."""

import pytest

from tests.deployment import eventually
from tests.operations.engines import advice, outcome, rounds

HEDGE = '[[policy]]\nstreams = "{}"\nrule = "hedge"\neta = {}\n'


def test_the_worker_says_what_it_kept_and_says_it_once(shop):
    shop.config.write_text(HEDGE.format("*", 5))
    worker = shop.create_topics(1).start_worker()
    for stream in ("kept", "afresh"):
        shop.play([*rounds(range(10), stream=stream), advice(10, stream=stream)])
    eventually(lambda: len(shop.predictions()) == 22)
    assert worker.stop() == 0

    shop.config.write_text(HEDGE.format("kept", 9) + '[[policy]]\nrule = "ml_poly"\n')
    worker = shop.start_worker().wait_until_serving()
    shop.play([outcome(10, stream="kept"), outcome(10, stream="afresh")])
    [published] = [each["value"] for each in shop.predictions() if (each["stream"], each["target"]) == ("afresh", 10)]

    assert shop.wait_for("kept", 11)["experts"]["a"]["rounds"] == 11
    assert shop.wait_for("afresh", 1)["loss"] == pytest.approx((published - outcome(10)["value"]) ** 2)
    assert "`eta` changed from 5.0 to 9.0: what was learned is kept" in worker.output()
    assert "`rule` changed from hedge to ml_poly" in worker.output()
    assert worker.stop() == 0
    assert "the policy changed" not in shop.start_worker().wait_until_serving().output()
