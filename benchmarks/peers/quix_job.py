"""What a Python team would write on Quix Streams: exactly-once ML-Poly over ten known experts, with no timers."""

import sys

from quixstreams import Application, State

EXPERTS = [f"model-{k}" for k in range(10)]
BLANK = {"regret": [0.0] * 10, "variance": [0.0] * 10, "largest": 0.0}


def combine(event: dict, state: State) -> dict | None:
    target = event["target"]
    round_ = state.get(target) or {"forecasts": {}}
    if "forecasts" in event:
        round_["forecasts"].update(event["forecasts"])
        prediction = None
        if len(round_["forecasts"]) == len(EXPERTS):
            learner = state.get("learner", BLANK)
            rows = zip(EXPERTS, learner["regret"], learner["variance"])
            forecasts = round_["forecasts"]
            raw = {e: max(r, 0) / (v + learner["largest"] or 1) for e, r, v in rows if forecasts[e] is not None}
            total = sum(raw.values())
            weights = {expert: w / total if total else 1 / len(raw) for expert, w in raw.items()}
            round_["value"] = sum(w * round_["forecasts"][expert] for expert, w in weights.items())
            prediction = {
                "stream": event["stream"],
                "target": target,
                "revision": 0,
                "value": round_["value"],
                "weights": weights,
            }
        state.set(target, round_)
        return prediction
    if "value" in round_:
        learner, value = state.get("learner", BLANK), round_["value"]
        forecasts = map(round_["forecasts"].get, EXPERTS)
        instant = [0 if each is None else 2 * (value - event["value"]) * (value - each) for each in forecasts]
        regret = [total + r for total, r in zip(learner["regret"], instant)]
        variance = [total + r * r for total, r in zip(learner["variance"], instant)]
        state.set(
            "learner",
            {"regret": regret, "variance": variance, "largest": max(learner["largest"], *(r * r for r in instant))},
        )
        state.delete(target)
    return None


kafka, name, output, state_dir, commit_s = sys.argv[1:]
tuning = {"retry.backoff.ms": 2, "log_level": 2}
app = Application(
    kafka,
    consumer_group=output,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=float(commit_s),
    state_dir=state_dir,
    loglevel="ERROR",
    consumer_poll_timeout=0.01,
    consumer_extra_config={**tuning, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10},
    producer_extra_config=tuning,
)
events = app.dataframe(app.topic(f"{name}.advice")).concat(app.dataframe(app.topic(f"{name}.outcomes")))
events.apply(combine, stateful=True).filter(bool).to_topic(app.topic(output))
app.run()
