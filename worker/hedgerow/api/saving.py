"""A combiner's streams and policies, to and from an export."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain

import msgspec
from msgspec.structs import asdict, replace

from hedgerow.engine import Engine, Retention
from hedgerow.engine.policy import Keep, Plan, Plans, Policy, with_default
from hedgerow.engine.records import JOURNAL, Exclusion, HeadRecord, JournalRecord, LearnerRecord, Record
from hedgerow.errors import ConfigError, DiscardError
from hedgerow.events import limits
from hedgerow.operations import archive
from hedgerow.rules.method import method_of

Streams = Mapping[str, list[Record]]


def entries_of(engine: Engine) -> Iterator[archive.Entry]:
    for name in engine.state.stream_names():
        yield archive.entry_of(name, engine.state.records_of(name))


def policies_of(header: archive.Header, streams: Streams) -> list[Policy]:
    """The file's own, if its streams have learned under them. It may have none, or another deployment's."""
    policies = with_default(archive.policies_in(header) or [Policy(keep=_most_kept(streams))])
    plans = Plans(policies)
    expected = {name: plans.match(name) for name in streams}
    actual = {name: _as_learned(plan, streams[name]) for name, plan in expected.items()}
    if all(actual[name] is plan.policy for name, plan in expected.items()):
        return policies
    found = _patterns(actual)
    return found if found[0].streams == "*" else found + policies


def restore(engine: Engine, streams: Streams, exclusions: Iterable[Exclusion], may_discard: bool) -> list[str]:
    """Returns what the engine's policies did to the streams."""
    try:
        consequences = engine.state.load(chain.from_iterable(streams.values()), may_discard)
    except DiscardError as error:  # Its own advice is for a worker.
        raise ConfigError(
            f"these policies would discard what is stored. {error.discards}. "
            "If the change is meant, give accept_policy_change=True"
        ) from None
    for command in exclusions:
        engine.state.import_exclusion(command)
    for name in streams:  # A worker may have been waiting for more advice. A combiner never does.
        engine.stop_waiting(name)
    return list(consequences)


def _most_kept(streams: Streams) -> int | None:
    """A `keep` under which no stream loses a target. That is the default, if it will do."""
    most = 0
    is_default_enough = True
    for records in streams.values():
        head = _head_of(records)
        most = max(most, head.with_rounds - head.kept_from)
        retention = Retention(Keep(None))
        retention.load(head.with_rounds, head.kept_from, head.stretches)
        is_default_enough &= not retention.trim()
    return None if is_default_enough else max(most, limits.KEPT_TARGETS)


def _head_of(records: list[Record]) -> HeadRecord:
    return next(each for each in records if isinstance(each, HeadRecord))


def _as_learned(plan: Plan, records: list[Record]) -> Policy:
    """The plan's policy, with the stream's timezone, and the rule and the parameters that its learners have."""
    learners = [each for each in records if isinstance(each, LearnerRecord)]
    if not learners:
        return plan.policy
    first = learners[0]
    last_page = JOURNAL, first.stream, first.horizon, first.first_page + first.pages - 1
    page = next((each for each in records if isinstance(each, JournalRecord) and each.key == last_page), None)
    if page is not None:
        settings = method_of(page.settings).settings
    else:  # A signature lacks the settings that are read when an expert joins.
        prior = plan.policy.prior or _prior_of(learners)
        settings = replace(method_of(first.signature).settings, prior=prior, successors=plan.policy.successors)
    timezone = _head_of(records).timezone  # Release 0.1 stored none, which reads as UTC.
    if timezone == "UTC":
        timezone = plan.policy.timezone
    changes = {key: value for key, value in asdict(settings).items() if value != getattr(plan.policy, key)}
    if changes or timezone != plan.policy.timezone:
        return replace(plan.policy, **changes, timezone=timezone)
    return plan.policy


def _prior_of(learners: list[LearnerRecord]) -> dict[str, float]:
    """As far as they show it: that of the experts whom they have met."""
    prior: dict[str, float] = {}
    for record in learners:
        ledger = method_of(record.signature).load(record.state, len(record.experts)).ledger
        prior.update(zip(record.experts, ledger.given_prior(), strict=True))
    return prior if set(prior.values()) - {1} else {}


def _patterns(policies: Mapping[str, Policy]) -> list[Policy]:
    """Few policies that give each of these streams its own: one for each folder whose streams agree."""
    kinds: defaultdict[str, set[bytes]] = defaultdict(set)
    for name, policy in policies.items():
        kind = msgspec.json.encode(replace(policy, streams="*"))
        for folder in _folders(name):
            kinds[folder].add(kind)
    found = {}
    for name, policy in policies.items():
        agreed = (f"{glob.escape(folder)}*" for folder in _folders(name) if len(kinds[folder]) == 1)
        found[next(agreed, glob.escape(name))] = policy
    return [replace(policy, streams=pattern) for pattern, policy in found.items()]


def _folders(name: str) -> Iterator[str]:
    """For "a/b/c" they are "", "a/" and "a/b/"."""
    return accumulate((f"{part}/" for part in name.split("/")[:-1]), initial="")
