"""Short scripted runs, for paths that random traffic seldom takes."""

import pandas as pd

from hedgerow import Combiner
from tests.recorded.api_runs import note_frame, note_state
from tests.recorded.rig import Rig, lowered


def _advice(target, stream="s", complete=True, **forecasts):
    return {"stream": stream, "target": target, "forecasts": forecasts or {"a": 1, "b": 3}, "complete": complete}


def _outcome(target, value=2, stream="s"):
    return {"stream": stream, "target": target, "value": value}


def _send(rig, *events):
    for event in events:
        rig.tape.step += 1
        rig.time_ms += 1
        rig.send(event, rig.time_ms)
        rig.commit()


def held_outcomes(tape):
    """More are held than may be, and then replayed history releases the rest."""
    with lowered(UNSCORED_OUTCOMES=3):
        rig = Rig(tape, [{"experts": ["a", "b", "c"], "refresh": [1, "1h"]}])
        _send(rig, *[_advice(target, complete=False) for target in range(9)], *map(_outcome, range(6)))
        rig.replay(_outcome(6), rig.time_ms, quiet=False)
        rig.report()


def other_kind_of_target(tape):
    """A clone that has met no target yet may have times, where its model has integers."""
    rig = Rig(tape, [{}])
    _send(rig, _advice(1, "model"), _outcome(1, stream="model"))
    rig.import_("s", rig.export("model"), is_clone=True)
    rig.commit()
    _send(rig, _advice("2026-02-01"), _outcome("2026-02-01"), _advice(2))


def clock_change(tape):
    rig = Rig(tape, [{"refresh": ["1d"], "timezone": "Europe/Paris"}])
    days = [*(f"2026-03-{day}T12:00" for day in range(27, 32)), "9999-12-31T12:00"]
    _send(rig, *map(_advice, days), *map(_outcome, days))


def classes_that_leave(tape):
    """An expert is excluded, and takes a class away, after its rounds were predicted."""
    rig = Rig(tape, [{"loss": "log"}])
    forecasts = {"a": {"x": 0.5, "y": 0.5}, "b": {"x": 0.5, "z": 0.5}}
    _send(rig, *[_advice(target, **forecasts) for target in range(4)], _advice(4, b=forecasts["b"]))
    _send(rig, _advice(5, complete=False, **forecasts), _outcome(5, "z"))
    rig.restart([{"loss": "log", "exclude": ["b"]}])
    _send(rig, _outcome(0, "x"), _outcome(1, "z"), _outcome(4, "x"), _outcome(0, "y"))
    rig.wait(5000)
    rig.look_up("forecasts", "s", **{"from": 0})
    rig.report()


def many_open_rounds(tape):
    """Look-ups search a long index, from which pages have gone."""
    rig = Rig(tape, [{"rule": "mean"}])
    for first in range(0, 1500, 100):
        _send(rig, {"stream": "s", "targets": [*range(first, first + 100)], "forecasts": {"a": [first] * 100}})
    _send(rig, {"stream": "s", "targets": [*range(200, 600)], "values": [1] * 400})
    rig.restart()
    for start in (0, 190, 500, 700, 1490):
        rig.look_up("forecasts", "s", **{"from": start, "to": start + 20})
    rig.look_up("forecasts", "s")


def odd_frames(tape):
    def update(combiner, **arguments):
        tape.step += 1
        with tape.noting_errors("dead_letters"):
            note_frame(tape, combiner.update(**arguments))
        note_state(tape, combiner)

    numbers = Combiner()
    returning = pd.DataFrame({"target": 9, "cutoff": [1, 2, 3], "horizon": "h", "a": [1.0, 2.0, 1.0], "b": 4.0})
    for rows in (1, 3, 3):
        update(numbers, frame=returning[:rows])
    update(numbers, frame=pd.DataFrame({"target": ["2026-01-01"], "a": 1.0}))
    quantiles = pd.DataFrame({"target": [1, 2], "expert": "a", "q0.1": 1.0, "q0.9": 2.0})
    update(numbers, frame=quantiles)
    combiner = Combiner(refresh=[1])
    update(combiner, frame=quantiles)
    update(combiner, outcomes=pd.DataFrame({"target": [1], "outcome": 1.5}))

    combiner = Combiner(keep=0)
    for target in (*range(1000, 1200), *range(999, 800, -1)):
        with tape.noting_errors("dead_letters"):
            combiner.observe(target, 1.0)
    note_state(tape, combiner)


_SCRIPTS = held_outcomes, other_kind_of_target, clock_change, classes_that_leave, many_open_rounds, odd_frames
RUNS = {f"corner-{script.__name__.replace('_', '-')}": script for script in _SCRIPTS}
