"""Jobs that share a combiner's file lose none of each other's work."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hedgerow import Combiner, HedgerowError


@pytest.fixture
def path(tmp_path):
    Combiner("mean").save(tmp_path / "desk.jsonl")
    return tmp_path / "desk.jsonl"


def job(path, stream):
    combiner = Combiner.load(path)
    combiner.advise(1, {"a": 1}, stream=stream)
    return combiner


def streams_in(path):
    return {report.stream for report in Combiner.load(path).reports()}


@pytest.mark.parametrize("handed_on", [lambda combiner: combiner, copy.deepcopy])
def test_the_later_of_two_jobs_is_refused_under_any_name_of_the_file(path, handed_on):
    (link := path.with_name("link")).symlink_to(path)
    monday, tuesday = job(path, "monday"), handed_on(job(link, "tuesday"))
    monday.save(path)
    for name in (path, link):
        with pytest.raises(HedgerowError, match="has changed since"):
            tuesday.save(name)
    assert streams_in(path) == {"monday"}
    assert set(path.parent.iterdir()) == {path, link}


def test_a_save_counts_as_a_load(path):
    first = Combiner("mean")
    first.save(path)
    first.advise(1, {"a": 1})
    first.save(path)
    job(path, "other").save(path)
    with pytest.raises(HedgerowError, match="has changed since"):
        first.save(path)


def test_a_save_that_loses_nothing_is_not_refused(path):
    combiner = job(path, "monday")
    Combiner.load(path).save(path)
    combiner.save(path.with_name("backup"))
    combiner.save(path)
    path.unlink()
    combiner.save(path)
    assert streams_in(path) == {"monday"}


def test_of_jobs_that_save_at_the_same_moment_each_is_refused_or_kept(path):
    names = {f"job-{number}" for number in range(8)}
    together = threading.Barrier(len(names))

    def save_until_kept(name):
        combiner = job(path, name)
        together.wait()
        for refusals in range(len(names)):
            try:
                combiner.save(path)
                return refusals
            except HedgerowError:
                combiner = job(path, name)
        return None

    with ThreadPoolExecutor(len(names)) as pool:
        refusals = list(pool.map(save_until_kept, names))
    assert refusals.count(0) == 1
    assert streams_in(path) == names
