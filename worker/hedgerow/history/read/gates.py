"""The policy's `gate` in a history: when each row's round freezes, and whether its advice is in time for that."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hedgerow.engine.policy import Gates, Policy, first_match, with_default
from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.values.rows import Rows
from hedgerow.history.read.values.times import Times

NO_GATE = np.iinfo(np.int64).min


def gates_of(rows: Rows, policies: Sequence[Policy]) -> Ints | None:
    """Each row's gate as a timestamp, or `NO_GATE`. None where no row can have one."""
    if not rows.target.timed or not any(policy.gate for policy in policies):
        return None
    policies = with_default(policies)
    policy_of = np.array([first_match(policies, name) for name in rows.stream.names])[rows.stream.codes]
    kinds = policy_of * len(rows.horizon.names) + rows.horizon.codes  # Rows of one kind share their gate.
    order = np.argsort(kinds, kind="stable")
    by_policy = [Gates(policy) for policy in policies]
    found = np.full(len(kinds), NO_GATE)
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        if gate := by_policy[policy_of[alike[0]]].of(rows.horizon.names[rows.horizon.codes[alike[0]]]):
            targets, positions = np.unique(rows.target.values[alike], return_inverse=True)
            found[alike] = np.array([gate.closes_at(target) for target in targets.tolist()])[positions]
    return found


def at_the_gate(cutoffs: Times, targets: Times, gates: Ints, chosen: Mask) -> Times:
    """Move the chosen rows' cutoffs to their gates. A gate that is not before its target gives just before that."""
    values = cutoffs.values.copy()
    values[chosen] = np.minimum(1000 * gates[chosen], targets.values[chosen] - 1)
    wall = np.where(chosen, targets.wall - (targets.values - values), cutoffs.wall)
    return replace(cutoffs, values=values, wall=wall, dates=False)


def gate_timestamps(cutoffs: Ints, times: Ints, gates: Ints) -> Ints:
    """Timestamps by which the engine finds a row late just if its cutoff is past its gate. `NO_GATE` stays.

    `times` are the cutoffs less any `--lag`. They order the events, but would let a late row in.
    """
    is_late = cutoffs // 1000 > gates
    return np.where(gates == NO_GATE, NO_GATE, np.where(is_late, cutoffs, times) // 1000)
