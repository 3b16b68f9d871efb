"""Saves, loads and reshapes state, so that each class lists its fields once.

A class's `visit` passes each field through a `Fields`, and keeps what comes back:

    self.gaps = fields.amount(self.gaps)
    self.regret = fields.column(self.regret)

Saved state is the fields in that order, as little-endian doubles. So a change to a `visit` changes the stored format.
"""

import math
from typing import Final, final

from librt.strings import BytesWriter, read_f64_le, write_f64_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros

LARGEST_COUNT: Final = 2.0**53


@mypyc_attr(acyclic=True)
class Fields:
    """A visitor with a method for each kind of field. This base class leaves every field as it is."""

    def optional(self, value: float) -> float:
        """A number, or NaN for none."""
        return value

    def number(self, value: float) -> float:
        """A number that is never NaN."""
        return self.optional(value)

    def amount(self, value: float) -> float:
        """A number that is never negative."""
        return self.optional(value)

    def count(self, value: i64) -> i64:
        """A whole number that is never negative."""
        self.optional(float(value))
        return value

    def flag(self, value: bool) -> bool:
        return self.count(1 if value else 0) > 0

    def numbers(self, values: vec[float]) -> vec[float]:
        """Numbers whose count does not depend on the experts."""
        return values

    def column(self, values: vec[float]) -> vec[float]:
        """A number for each expert. A newcomer's is 0."""
        return self.numbers(values)

    def amount_column(self, values: vec[float]) -> vec[float]:
        """A column whose numbers are never negative."""
        return self.column(values)

    def account(self, values: vec[float]) -> vec[float]:
        """A column on which a bound rests. Unlike the others, it does not pass to an expert's successor."""
        return self.column(values)

    def optional_column(self, values: vec[float]) -> vec[float]:
        """A column that most learners leave empty."""
        return self.column(values) if self.flag(len(values) > 0) else values

    def table(self, values: vec[float]) -> vec[float]:
        """A number for each pair of experts, row by row."""
        return self.numbers(values)


@mypyc_attr(acyclic=True)
class Stateful:
    """Something that is stored. Saving, loading and reshaping all follow from its `visit`."""

    def visit(self, fields: Fields) -> None:
        """Pass every field through `fields`."""

    def save(self) -> bytes:
        """The fields as bytes, which a `Loader` reads back."""
        saver = Saver()
        self.visit(saver)
        return saver.output.getvalue()

    def copy_from(self, source: "Stateful", experts: i64) -> None:
        """Take every field from an object of the same layout that has this many experts."""
        self.visit(Loader(source.save(), experts))


@final
@mypyc_attr(acyclic=True)
class Saver(Fields):
    """Writes each field to `output`."""

    def __init__(self) -> None:
        self.output = BytesWriter()

    def optional(self, value: float) -> float:
        write_f64_le(self.output, value)
        return value

    def numbers(self, values: vec[float]) -> vec[float]:
        output = self.output
        for value in values:
            write_f64_le(output, value)
        return values


@final
@mypyc_attr(acyclic=True)
class Loader(Fields):
    """Reads each field from `data`, for this many experts. Call `finish` afterwards.

    It raises ValueError where the data ends too soon.
    """

    def __init__(self, data: bytes, experts: i64) -> None:
        self.data = data
        self.experts = experts
        self.position: i64 = 0
        self.is_possible = True

    def finish(self) -> None:
        """Raise ValueError unless the data was exactly one possible state."""
        if self.position != len(self.data):
            raise ValueError("stored state is too long for its rule and experts")
        if not self.is_possible:
            raise ValueError("stored state holds an impossible number")

    def require(self, condition: bool) -> None:
        """Make `finish` raise unless the condition holds."""
        if not condition:
            self.is_possible = False

    def optional(self, value: float) -> float:
        return read_f64_le(self.data, self._advance(1))

    def number(self, value: float) -> float:
        value = self.optional(value)
        self.require(not math.isnan(value))
        return value

    def amount(self, value: float) -> float:
        value = self.optional(value)
        self.require(value >= 0)
        return value

    def count(self, value: i64) -> i64:
        stored = self.optional(0.0)
        if 0 <= stored < LARGEST_COUNT:
            return int(stored)
        self.is_possible = False
        return 0

    def numbers(self, values: vec[float]) -> vec[float]:
        return self._read(len(values), -math.inf)

    def column(self, values: vec[float]) -> vec[float]:
        return self._read(self.experts, -math.inf)

    def amount_column(self, values: vec[float]) -> vec[float]:
        return self._read(self.experts, 0.0)

    def table(self, values: vec[float]) -> vec[float]:
        return self._read(self.experts * self.experts, -math.inf)

    def _read(self, count: i64, least: float) -> vec[float]:
        start = self._advance(count)
        values = zeros(count)
        for i in range(count):
            values[i] = read_f64_le(self.data, start + 8 * i)
            self.require(values[i] >= least)
        return values

    def _advance(self, count: i64) -> i64:
        """Step over this many doubles. Returns where they start."""
        start = self.position
        self.position += 8 * count
        if self.position > len(self.data):
            raise ValueError("stored state is too short for its rule and experts")
        return start


@final
@mypyc_attr(acyclic=True)
class Reshaper(Fields):
    """Keeps these rows of the `experts` that there were, and appends rows of zeros for newcomers."""

    def __init__(self, experts: i64, kept: vec[i64], newcomers: i64) -> None:
        self.before = experts
        self.kept = kept
        self.after = len(kept) + newcomers

    def column(self, values: vec[float]) -> vec[float]:
        reshaped = zeros(self.after)
        for i in range(len(self.kept)):
            reshaped[i] = values[self.kept[i]]
        return reshaped

    def table(self, values: vec[float]) -> vec[float]:
        kept = self.kept
        reshaped = zeros(self.after * self.after)
        for i in range(len(kept)):
            for j in range(len(kept)):
                reshaped[i * self.after + j] = values[kept[i] * self.before + kept[j]]
        return reshaped


@final
@mypyc_attr(acyclic=True)
class Succession(Fields):
    """Copies one expert's row to another, among this many `experts`."""

    def __init__(self, experts: i64, predecessor: i64, successor: i64) -> None:
        self.experts = experts
        self.predecessor = predecessor
        self.successor = successor

    def column(self, values: vec[float]) -> vec[float]:
        values[self.successor] = values[self.predecessor]
        return values

    def account(self, values: vec[float]) -> vec[float]:
        return values

    def table(self, values: vec[float]) -> vec[float]:
        experts = self.experts
        for i in range(experts):
            values[self.successor * experts + i] = values[self.predecessor * experts + i]
        for i in range(experts):
            values[i * experts + self.successor] = values[i * experts + self.predecessor]
        return values
