import pandas as pd

from hedgerow import Client


def test_a_worker_scores_25_rounds_of_a_day_sent_in_local_time(deployment):
    deployment.config.write_text('[[policy]]\nrule = "mean"\ntimezone = "Europe/Paris"\ndeadline = "36500d"\n')
    deployment.create_topics().start_worker()
    hours = pd.date_range("2026-10-25", periods=25, freq="h", tz="Europe/Paris")
    day = pd.DataFrame({"gam": range(25), "reading": range(25)}, hours.tz_localize(None))
    client = Client(deployment.kafka, name=deployment.name, config=deployment.config)
    client.advise_curve("fr", day.index, day[["gam"]], complete=True)
    client.observe_curve("fr", day.index, day["reading"])

    assert deployment.wait_for("fr", rounds=25)["loss"] == 0
    published = {pd.Timestamp(each["target"]): each["value"] for each in deployment.predictions()}
    assert published == dict(zip(hours.tz_convert("UTC"), range(25), strict=True))
