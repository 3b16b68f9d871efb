"""Asks Kafka what a restore, `doctor` and `status` ask, again and again, while three brokers restart in turn.

Some of librdkafka's admin calls kill the process if the group's coordinator moves under them. So the questions come
from a process of their own, which must live and must get answers after each restart.
"""

import multiprocessing
import time
from contextlib import suppress
from itertools import cycle, islice
from threading import Thread

from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.kafka.connection import patiently
from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import load_config
from hedgerow.ports import Topic, UnavailableError
from tests.deployment import PATIENCE_S, becomes

QUESTIONS = {
    "any_metadata": lambda broker, _: broker.any_metadata(),
    "ends": lambda broker, _: broker.ends([(Topic.ADVICE, 0)]),
    "committed": lambda _, view: view.committed(),
    "group": lambda _, view: view.group(),
}


def ask_during_restarts(cluster, restarts):
    """Returns how many answers came."""
    patiently(Admin(load_config(kafka=cluster.address, name="restarts")).layout, PATIENCE_S)
    context = multiprocessing.get_context("spawn")
    answers = context.RawArray("q", len(QUESTIONS))
    asker = context.Process(target=_ask_all, args=(cluster.address, answers), daemon=True)

    def wait_for_answers():
        before = list(answers)

        def unanswered():
            assert asker.is_alive(), f"the process died with status {asker.exitcode}"
            return [name for name, now, then in zip(QUESTIONS, answers, before, strict=True) if now == then]

        becomes(unanswered, [])

    asker.start()
    try:
        wait_for_answers()
        for broker in islice(cycle(cluster.brokers), restarts):
            broker.stop()
            broker.start()
            cluster.heal()
            wait_for_answers()
    finally:
        asker.kill()
    return sum(answers)


def _ask_all(address, answers):
    config = load_config(kafka=address, name="restarts")
    broker = KafkaBroker(config)
    patiently(broker.layout, PATIENCE_S)
    view = KafkaView.connected(config)

    def keep_asking(index, question):
        while True:
            with suppress(UnavailableError):
                question(broker, view)
                answers[index] += 1
            time.sleep(0.01)

    threads = [Thread(target=keep_asking, args=each) for each in enumerate(QUESTIONS.values())]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
