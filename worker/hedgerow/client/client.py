"""The three steps: send advice, read predictions, send outcomes."""

import os
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

from msgspec import UNSET
from msgspec.structs import replace

from hedgerow.client.reader import read_predictions
from hedgerow.client.sender import Sender
from hedgerow.config import Config, KafkaSettings, load_config
from hedgerow.events.types import Prediction
from hedgerow.events.values import advice, advice_curve, outcome, outcome_curve

if TYPE_CHECKING:
    import numpy as np

TargetLike: TypeAlias = "str | date | SupportsIndex | np.datetime64"


class Items(Protocol):
    """A dictionary, or a pandas Series or DataFrame."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


class Frame(Protocol):
    """One of polars."""

    def get_columns(self) -> Iterable[Any]: ...


class Client:
    """Talks to a deployment through Kafka. It connects on first use, needs no closing, and may be shared by threads.

    `kafka`, `name` and `config` (a TOML file) are the commands' flags, and fall back on the same variables. `settings`
    go to librdkafka, on top of the file's `[kafka]` table. `timeout` is how many seconds to wait for Kafka.
    """

    def __init__(
        self,
        kafka: str | None = None,
        *,
        name: str | None = None,
        config: str | os.PathLike[str] | Config | None = None,
        settings: KafkaSettings | None = None,
        timeout: float = 30,
    ) -> None:
        if not isinstance(config, Config):
            path, name = config or _variable("CONFIG"), name or _variable("NAME")
            config = load_config(Path(path) if path else None, kafka=kafka or _variable("KAFKA"), name=name)
        servers = {"bootstrap.servers": kafka} if kafka else {}
        self._config = replace(config, name=name or config.name, kafka={**config.kafka, **(settings or {}), **servers})
        self._topics, self._timeout_s = self._config.topics, timeout
        self._sender = Sender(self._config, timeout)

    def advise(
        self,
        stream: str,
        target: TargetLike,
        forecasts: Items,
        *,
        horizon: str | SupportsIndex | None = None,
        complete: bool = False,
    ) -> None:
        """Send forecasts by expert, and return once Kafka has them. None, NaN or NA sits the round out.

        Raises `RejectedError` for advice that no policy could use, and `DeliveryError` if Kafka did not take it.
        """
        self._sender.send(self._topics.advice, advice(stream, target, forecasts, horizon, complete))

    def observe(self, stream: str, target: TargetLike, value: Any = UNSET, *, withdraw: bool = False) -> None:
        """Send an outcome: a number, a class, or None, NaN or NA for a missing reading. Otherwise like `advise`.

        Another value for the same target corrects it. `withdraw=True`, with no value, takes it back.
        """
        self._sender.send(self._topics.outcomes, outcome(stream, target, value, withdraw))

    def advise_curve(
        self,
        stream: str,
        targets: Iterable[Any],
        forecasts: Items | Frame,
        *,
        horizons: Iterable[Any] | None = None,
        horizon: str | SupportsIndex | None = None,
        complete: bool = False,
    ) -> None:
        """Send advice for up to 10,000 targets as one event. Otherwise like `advise`.

        `forecasts` has a list, an array or a series for each expert, and may be a frame. They are paired with `targets`
        and `horizons` by position, and a series whose index disagrees is refused. `horizon` gives all targets the same
        one. Local times on the night when the clocks go back are told apart by their order.
        """
        curve = advice_curve(stream, targets, forecasts, horizons, horizon, complete)
        self._sender.send(self._topics.advice, curve)

    def observe_curve(
        self, stream: str, targets: Iterable[Any], values: Iterable[Any] | None = None, *, withdraw: bool = False
    ) -> None:
        """Send the outcomes of up to 10,000 targets as one event. Otherwise like `observe`."""
        curve = outcome_curve(stream, targets, values, withdraw)
        self._sender.send(self._topics.outcomes, curve)

    def batch(self) -> AbstractContextManager[None]:
        """Within this `with`, sending does not wait for Kafka. Its end does, and raises if anything was lost."""
        return self._sender.batch()

    def predictions(
        self, stream: str | None = None, *, only_new: bool = False, idle: float | None = None
    ) -> Generator[Prediction, None, None]:
        """The committed predictions that the topic holds, then those that follow, in order within each stream.

        `only_new` starts at the moment of this call. `idle` stops once that many seconds have brought no prediction.
        """
        return read_predictions(self._config, stream, only_new, idle, self._timeout_s)


def _variable(name: str) -> str | None:
    return os.environ.get(f"HEDGEROW_{name}") or None
