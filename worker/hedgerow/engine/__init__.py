"""The engine: events go in, and predictions and changed records come out. It does no I/O, and reads no clock.

A *stream* is one thing that is forecast, such as a region's load. *Experts* send *advice*: their forecasts for a
*target*, such as an hour, perhaps at a *horizon*, such as a day ahead. The advice for one target at one horizon is a
*round*. The engine combines it into a *prediction*. When the target's *outcome* comes, the round is *settled*, and
the horizon's *learner* learns whom to trust.

Read it in this order:

- `boundary`: `Engine`, and the contract of each of its methods.
- `engine`: `Lifecycle`, the life of a round.
- `steering`: overrides and exclusions.
- `derived`: totals and periods.
- `model`: the state, and who owns each fact.
- `journal`: how corrections are learned. `late`: how those that come too late are reported.
- `stored` and `records`: how the state is saved and loaded.
- `policy` and `lookup`: the user's settings, and the user's questions.

Other packages import only from here, from `policy` and from `records`. Import-linter enforces that.
"""

from hedgerow.engine.arrival import Arrival
from hedgerow.engine.boundary import Engine
from hedgerow.engine.engine import Verdict
from hedgerow.engine.lookup.answers import (
    Contribution,
    ExpertReport,
    Explanation,
    Forecasts,
    Label,
    LearnerReport,
    Learners,
    Numbers,
    PastRound,
    StreamLine,
    StreamList,
)
from hedgerow.engine.lookup.past import archived_rounds, kept_history, open_history, policy_in, stored_rounds
from hedgerow.engine.lookup.queries import explain, forecasts, horizon_in, line_of, too_large
from hedgerow.engine.lookup.search import Read
from hedgerow.engine.lookup.size import Size, full_size
from hedgerow.engine.lookup.summary import LearnerSummary
from hedgerow.engine.lookup.view import StreamView
from hedgerow.engine.model.columns import Columns
from hedgerow.engine.model.exclusions import exclusion
from hedgerow.engine.model.forecasts import Submission
from hedgerow.engine.model.leads import LEAD
from hedgerow.engine.model.retention import Retention, days_back
from hedgerow.engine.model.round import PARTS, Round
from hedgerow.engine.model.spans import Span
from hedgerow.engine.model.stream import ANYWHERE, Stream
from hedgerow.engine.model.targets import Known
from hedgerow.engine.policy.change import Discards, describe_discards
from hedgerow.engine.publisher import PredictionList, Publisher
from hedgerow.engine.stored.changes import Commit, Stored
from hedgerow.engine.stored.load import check_stream, find_discards, report_of
from hedgerow.engine.stored.scratch import Scratch
from hedgerow.engine.stored.state import EngineState
from hedgerow.engine.tally import TROUBLES, Dropped, Expired, Tally, Trouble

__all__ = [
    "ANYWHERE",
    "LEAD",
    "PARTS",
    "TROUBLES",
    "Arrival",
    "Columns",
    "Commit",
    "Contribution",
    "Discards",
    "Dropped",
    "Engine",
    "EngineState",
    "ExpertReport",
    "Expired",
    "Explanation",
    "Forecasts",
    "Known",
    "Label",
    "LearnerReport",
    "LearnerSummary",
    "Learners",
    "Numbers",
    "PastRound",
    "PredictionList",
    "Publisher",
    "Read",
    "Retention",
    "Round",
    "Scratch",
    "Size",
    "Span",
    "Stored",
    "Stream",
    "StreamLine",
    "StreamList",
    "StreamView",
    "Submission",
    "Tally",
    "Trouble",
    "Verdict",
    "archived_rounds",
    "check_stream",
    "days_back",
    "describe_discards",
    "exclusion",
    "explain",
    "find_discards",
    "forecasts",
    "full_size",
    "horizon_in",
    "kept_history",
    "line_of",
    "open_history",
    "policy_in",
    "report_of",
    "stored_rounds",
    "too_large",
]
