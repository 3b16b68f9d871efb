"""How much of a curve has been taken, and which of its entries were left out."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from hedgerow.events.types import AdviceCurve, Curve, Reason, RejectedError

INDICES = "^[0-9]{1,5}([-,][0-9]{1,5})*$"  # What `spell_indices` writes.

_NAMING_CHARACTERS = 600  # Of a message.
_CAUSE_CHARACTERS = 200


class Progress(Struct, frozen=True, omit_defaults=True):
    """It is at most 3 KB as JSON, so that it fits into a checkpoint."""

    taken: int = 0  # Entries, with those that were left out.
    left_out: bytes = b""  # A bit for each entry. It is empty if all were used.
    reason: Reason = "late_advice"  # This and the next are of the first that was left out.
    cause: str = ""

    def after(self, taken: int, refusals: dict[int, RejectedError]) -> "Progress":
        """Once so many entries are taken, and those at these indices were refused."""
        if not refusals:
            return replace(self, taken=taken)
        bits = int.from_bytes(self.left_out) | sum(1 << index for index in refusals)
        left_out = bits.to_bytes(taken // 8 + 1)
        if self.left_out:
            return replace(self, taken=taken, left_out=left_out)
        first = refusals[min(refusals)]
        return Progress(taken, left_out, first.reason, str(first)[:_CAUSE_CHARACTERS])

    def indices(self) -> list[int]:
        """Of the entries that were left out."""
        return [index for index, bit in enumerate(reversed(f"{int.from_bytes(self.left_out):b}")) if bit == "1"]

    def complaint(self, curve: Curve) -> str:
        """Names the entries that were left out, as far as a short message can."""
        indices = self.indices()
        named = _shortened([_name_run(curve, run) for run in _runs(indices)])
        count = f"{len(indices):,} of the curve's {len(curve.targets):,} entries"
        return f"left out {count}, for the targets {named}. Of the first: {self.cause}"


class LeftOutError(RejectedError):
    """Unlike other rejected events, the curve was used, but for the entries at these indices."""

    def __init__(self, reason: Reason, message: str, indices: list[int]) -> None:
        super().__init__(reason, message)
        self.indices = indices


def spell_indices(indices: list[int]) -> str:
    """Such as "0-11,17"."""
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in _runs(indices))


def read_indices(text: str, count: int) -> list[int]:
    """Those below `count` that `spell_indices` has named."""
    runs = [run.split("-") for run in text.split(",")]
    return sorted({index for run in runs for index in range(int(run[0]), min(int(run[-1]) + 1, count))})


def _runs(indices: Iterable[int]) -> list[range]:
    """Ascending indices, as runs of consecutive ones."""
    runs = ([index for _, index in run] for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]))
    return [range(run[0], run[-1] + 1) for run in runs]


def only(curve: Curve, indices: list[int]) -> Curve:
    """The curve with no entries but these."""
    targets = [curve.targets[index] for index in indices]
    if not isinstance(curve, AdviceCurve):
        return replace(curve, targets=targets, values=[curve.values[index] for index in indices])
    forecasts = {expert: [column[index] for index in indices] for expert, column in curve.forecasts.items()}
    horizons = curve.horizons and [curve.horizons[index] for index in indices]
    return replace(curve, targets=targets, forecasts=forecasts, horizons=horizons)


def _name_run(curve: Curve, run: range) -> str:
    if len(run) > 5:
        return f"{curve.targets[run[0]]} to {curve.targets[run[-1]]}"
    return ", ".join(str(curve.targets[index]) for index in run)


def _shortened(names: list[str]) -> str:
    text = ", ".join(names)
    return text if len(text) <= _NAMING_CHARACTERS else text[:_NAMING_CHARACTERS].rpartition(", ")[0] + " and more"
