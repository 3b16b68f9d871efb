"""Hedgerow combines forecasts as they stream in."""

from importlib import import_module
from typing import TYPE_CHECKING

from hedgerow.native import pass_over_unusable_code

pass_over_unusable_code()

if TYPE_CHECKING:
    from hedgerow.api.combiner import Combiner as Combiner
    from hedgerow.api.frames import Backtest as Backtest
    from hedgerow.api.frames import backtest as backtest
    from hedgerow.client import Client as Client
    from hedgerow.engine import Contribution as Contribution
    from hedgerow.engine import ExpertReport as ExpertReport
    from hedgerow.engine import Explanation as Explanation
    from hedgerow.engine import LearnerReport as LearnerReport
    from hedgerow.errors import ConfigError as ConfigError
    from hedgerow.errors import HedgerowError as HedgerowError
    from hedgerow.errors import NotFoundError as NotFoundError
    from hedgerow.events.types import Advice as Advice
    from hedgerow.events.types import Outcome as Outcome
    from hedgerow.events.types import Prediction as Prediction
    from hedgerow.events.types import RejectedError as RejectedError
    from hedgerow.history.read.options import HistoryError as HistoryError
    from hedgerow.kelly import kelly_stake as kelly_stake

# Each is imported on first use, so that the command starts without numpy, DuckDB or a Kafka client.
_HOMES = {
    "Advice": "events.types",
    "Backtest": "api.frames",
    "Client": "client",
    "Combiner": "api.combiner",
    "ConfigError": "errors",
    "Contribution": "engine",
    "ExpertReport": "engine",
    "Explanation": "engine",
    "HedgerowError": "errors",
    "HistoryError": "history.read.options",
    "LearnerReport": "engine",
    "NotFoundError": "errors",
    "Outcome": "events.types",
    "Prediction": "events.types",
    "RejectedError": "events.types",
    "backtest": "api.frames",
    "kelly_stake": "kelly",
}

if not TYPE_CHECKING:  # So that a type checker still refuses a misspelled name.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
