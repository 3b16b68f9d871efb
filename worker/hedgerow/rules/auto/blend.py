"""The weights: a learned blend of weights by record and weights by form.

An expert's record is its summed regret under the linearised loss, which seeks the best fixed mix. Its form is how it
has done lately, which is quick to learn and to change. In `Round.weights`, the screen leaves each expert's credit.
"""

import math
from typing import Final

from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round, Tuning, inline
from hedgerow.rules.ledger import AWAKE_ROUNDS, PRIOR
from hedgerow.rules.losses import slope
from hedgerow.rules.weights import average

TINY: Final = 1e-300
PROBATION: Final = 3.0  # The round of its own in which a newcomer has half its say.
WORST_RECORD: Final = 2.0  # In standard deviations. No past is so bad that an expert cannot live it down.
DECISIVE: Final = 1.5  # The standard deviations of evidence that give one kind of weights the whole say.


@inline
def weigh(learner: Learner, round_: Round, noise: float) -> None:
    """Predict a weighted mean. The scratch holds weights by form; `noise` is a few rounds' usual squared regret."""
    weights, by_form, records, kept, forms = round_.weights, round_.scratch, 0.0, 0.0, 0.0
    for i in range(len(weights)):
        if not math.isnan(weights[i]):
            k = round_.awake[i]
            rounds = learner.experts[k, AWAKE_ROUNDS] + 1
            say = learner.experts[k, PRIOR] * rounds / (rounds + PROBATION)
            precision = 1 / math.sqrt(learner.experts[k, at.RECORD_SQUARES] + noise + TINY)
            standing = max(1 + learner.experts[k, at.RECORD] * precision, 1e-3)
            by_record = say * standing**3 * precision * math.sqrt(rounds)
            by_form[i] *= say * weights[i]
            weights[i] *= by_record
            records, kept, forms = records + by_record, kept + weights[i], forms + by_form[i]
    # A record can give one expert all the weight, so what a suspect forecast forfeits is shared out by form.
    _blend(learner, round_, noise, records, forms, 1 - kept / records)
    average(round_)


@inline
def credit(learner: Learner, k: int, regret: float) -> None:
    experts = learner.experts
    experts[k, at.RECORD_SQUARES] += regret**2
    floor = -WORST_RECORD * math.sqrt(experts[k, at.RECORD_SQUARES])
    experts[k, at.RECORD] = max(experts[k, at.RECORD] + regret, floor)


@inline
def lean(learner: Learner, evidence: float, noise: float) -> None:
    """Take the linearised loss that the weights by record saved over the weights by form."""
    state = learner.state
    state[at.LEAN_SQUARES] += evidence**2
    limit = _decisive(learner, noise)
    state[at.LEAN] = min(max(state[at.LEAN] + evidence, -limit), limit)


@inline
def learn_vectors(tuning: Tuning, learner: Learner, round_: Round, outcome: float, unit: float, noise: float) -> None:
    """Credit every expert and lean, by the loss's own gradient, in multiples of `unit`."""
    width, evidence = len(round_.prediction), 0.0
    for i in range(len(round_.awake)):
        round_.scratch[i] = 0
    for component in range(width):
        value = round_.prediction[component]
        gradient = slope(tuning, value, component, outcome)
        evidence -= gradient * round_.memo[len(round_.memo) - width + component]
        for i in range(len(round_.awake)):
            round_.scratch[i] += gradient * (value - round_.forecasts[i, component])
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            credit(learner, round_.awake[i], round_.weights[i] * _limited(round_.scratch[i] / unit))
    lean(learner, _limited(evidence / unit), noise)


@inline
def learn_form(learner: Learner, round_: Round, column: int, memory: float, patience: float) -> float:
    """Average each expert's loss, which is in the scratch, over the round's mean loss. Returns that mean."""
    total, count = 0.0, 0
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            total += round_.scratch[i]
            count += 1
    for i in range(len(round_.awake)):
        if total > 0 and not math.isnan(round_.weights[i]):
            k, excess = round_.awake[i], round_.scratch[i] * count / total - 1
            rounds = min(learner.experts[k, AWAKE_ROUNDS] + patience, memory)
            learner.experts[k, column] += (excess - learner.experts[k, column]) / rounds
    return total / count


@inline
def relative_loss(learner: Learner, k: int, column: int) -> float:
    """What `learn_form` has found: 1 for an average expert, and never 0."""
    return float(1.001 + learner.experts[k, column])


@inline
def _blend(learner: Learner, round_: Round, noise: float, records: float, forms: float, forfeit: float) -> None:
    share = min(max(0.5 + 0.5 * learner.state[at.LEAN] / _decisive(learner, noise), 0.0), 1.0)
    width = len(round_.prediction)
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            by_form = round_.scratch[i] / forms
            by_record = round_.weights[i] / records + forfeit * by_form
            round_.weights[i] = share * by_record + (1 - share) * by_form
            for component in range(width):
                # Measured from the centre, so that agreement leaves no rounding to be taken for evidence.
                offset = round_.forecasts[i, component] - round_.memo[at.CENTRE]
                round_.memo[len(round_.memo) - width + component] += (by_record - by_form) * offset


@inline
def _decisive(learner: Learner, noise: float) -> float:
    return DECISIVE * math.sqrt(learner.state[at.LEAN_SQUARES] + noise + TINY)


@inline
def _limited(regret: float) -> float:
    """One round in which a probability was all but 0 must not outweigh the rest for ever."""
    return min(max(regret, -20.0), 20.0)
