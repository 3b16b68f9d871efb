"""Sound events, events that are nearly sound, and a list of bad ones."""

import json
from functools import cache

from hypothesis import strategies as st
from jsonschema import Draft7Validator

from hedgerow.events.codec import Codec
from hedgerow.events.limits import CURVE_TARGETS, EVENT_BYTES
from scripts.build_schemas import EVENTS
from tests.formats.registry import SCHEMAS

LONGEST_MESSAGE = 500

names = st.text(min_size=1, max_size=8)
numbers = st.floats(-1e50, 1e50)
integers = st.integers(-(2**63), 2**63 - 1)
rounds = {"stream": names, "target": integers | st.datetimes().map(lambda moment: moment.isoformat())}
forecasts = st.dictionaries(names, st.none() | numbers | st.dictionaries(names, numbers, max_size=3), max_size=3)
SOUND = {
    "advice": st.fixed_dictionaries(
        {**rounds, "forecasts": forecasts},
        optional={"horizon": st.none() | names | integers, "complete": st.booleans()},
    ),
    "outcome": st.fixed_dictionaries(
        {**rounds, "value": st.none() | numbers | names}, optional={"withdraw": st.just(False)}
    )
    | st.fixed_dictionaries({**rounds, "value": st.none(), "withdraw": st.just(True)}),
}


@st.composite
def curves(draw, kind):
    count = draw(st.integers(1, 3))

    def column(items):
        return st.lists(items, min_size=count, max_size=count)

    if kind == "advice":
        horizon = st.none() | names | integers
        forecast = st.none() | numbers | st.dictionaries(names, numbers, max_size=2)
        fields = {"forecasts": st.dictionaries(names, column(forecast), max_size=2), "complete": st.booleans()}
        fields |= draw(st.sampled_from([{}, {"horizon": horizon}, {"horizons": column(horizon)}]))
    elif draw(st.booleans()):
        fields = {"values": column(st.none() | numbers | names)}
    else:
        fields = {"values": column(st.none()), "withdraw": st.just(True)}
    return draw(st.fixed_dictionaries({"stream": names, "targets": column(rounds["target"]), **fields}))


SOUND |= {f"{kind}-curve": curves(kind) for kind in SOUND}

EDGES = [None, True, 0, 0.5, 1e50, -1e50, 1.1e50, -1.1e50, 1e308, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**400]
EDGES += ["", "1", *("é" * length for length in (64, 65, 256, 257)), "\U0001f600" * 256, "\0" * 256, [], {}]
keys = st.sampled_from([edge for edge in EDGES if isinstance(edge, str)]) | names
anything = st.recursive(
    st.sampled_from(EDGES) | names, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2)
)


@st.composite
def nearly_sound(draw, kind):
    """A sound event with one field removed, replaced or added."""
    event = draw(SOUND[kind])
    field = draw(st.sampled_from([*EVENTS[kind].__struct_fields__, "target", "x"]))
    event.pop(field, None)
    return event | draw(
        st.fixed_dictionaries({}, optional={field: anything}) | st.fixed_dictionaries({field: anything})
    )


@st.composite
def damaged(draw, values):
    """Bytes with a stretch replaced."""
    value = draw(values)
    start = draw(st.integers(0, len(value)))
    patch = draw(st.binary(max_size=6) | st.sampled_from([b"NaN", b"\\ud800", b"1e999", b'"', b"[" * 5000, b"\xff"]))
    return value[:start] + patch + value[start + draw(st.integers(0, 6)) :]


@cache
def decoder(kind):
    """A curve goes to the topic of its single events."""
    return getattr(Codec(), kind.removesuffix("-curve"))


@cache
def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def advice(forecasts='{"a": 1}', **fields):
    fields = {"stream": '"s"', "target": "1", "forecasts": forecasts, **fields}
    return ("{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}").encode()


def outcome(value):
    return f'{{"stream": "s", "target": 1, "value": {value}}}'.encode()


def curve(**fields):
    return json.dumps({"stream": "s", "targets": [1, 2], **fields}).encode()


_LONG = json.dumps("n" * (EVENT_BYTES - 100))
_MANY = json.dumps({f"e{i}": 1 for i in range(70_000)} | {"last": "1"})

# By name: the kind, the bytes, the reason, and a part of the message.
BAD = {
    "tombstone": ("advice", None, "malformed", "tombstones"),
    "tombstone outcome": ("outcome", None, "malformed", "tombstones"),
    "empty": ("advice", b"", "malformed", "no value"),
    "cut short": ("advice", advice()[:-5], "malformed", "truncated"),
    "two objects": ("advice", advice() * 2, "malformed", "one JSON object"),
    "python's repr": ("advice", b"{'stream': 's'}", "malformed", "near \"{'stream'"),
    "encoded twice": ("advice", json.dumps(advice().decode()).encode(), "malformed", "got `str`"),
    "latin-1": ("advice", '{"stream": "café"}'.encode("latin-1"), "malformed", "UTF-8"),
    "utf-16": ("advice", advice().decode().encode("utf-16"), "malformed", "UTF-8"),
    "utf-16-be": ("advice", advice().decode().encode("utf-16-be"), "malformed", "UTF-8"),
    "half a surrogate pair": ("advice", advice(stream='"\\ud800 alone"'), "malformed", "surrogate"),
    "NaN": ("advice", advice('{"a": NaN}'), "malformed", "send null"),
    "nan": ("advice", advice('{"a":nan}'), "malformed", "send null"),
    "-Infinity": ("outcome", outcome("-Infinity"), "malformed", "send null"),
    "NaN only in a name": ("advice", advice(stream='"a, NaN"') + b"}", "malformed", "trailing"),
    "1e308": ("advice", advice('{"a": 1, "b": 1e308}'), "invalid_value", "the forecast of 'b' must be"),
    "1e308 outcome": ("outcome", outcome("1e308"), "invalid_value", "±1e+50"),
    "1e999": ("outcome", outcome("1e999"), "invalid_value", "±1e+50"),
    "endless digits": ("outcome", outcome("9" * 900_000), "invalid_value", "±1e+50"),
    "withdrawal with a value": ("outcome", outcome('0, "withdraw": true'), "invalid_value", "withdrawal has no value"),
    "quoted withdrawal": ("outcome", outcome('null, "withdraw": "true"'), "malformed", "`withdraw` must be true"),
    "quoted number": ("advice", advice('{"a": "1.5"}'), "invalid_value", "the forecast of 'a' must be a number"),
    "last of many": ("advice", advice(_MANY), "invalid_value", "'last'"),
    "list of forecasts": ("advice", advice("[1, 2]"), "malformed", "`forecasts` must be an object"),
    "float target": ("advice", advice(target="1.0"), "invalid_value", "no decimal point"),
    "huge target": ("advice", advice(target=2**63), "invalid_value", "64-bit"),
    "numeric stream": ("advice", advice(stream="7"), "malformed", "`stream` must be text"),
    "outcome as advice": ("advice", outcome("1"), "malformed", "missing required field `forecasts`"),
    "advice as outcome": ("outcome", advice(), "malformed", "missing required field `value`"),
    "deep forecast": ("advice", advice('{"a": ' * 100_000), "invalid_value", "forecast"),
    "deep unknown field": ("advice", advice(extra="[" * 400_000 + "]" * 400_000), "malformed", "nested too deeply"),
    "megabyte stream": ("advice", advice(stream=_LONG), "malformed", "1 to 256 characters"),
    "megabyte expert": ("advice", advice(f"{{{_LONG}: 1}}"), "malformed", "1 to 256 characters"),
    "megabyte class": ("outcome", outcome(_LONG), "invalid_value", "1 to 256 characters"),
    "one byte too many": ("advice", advice().ljust(EVENT_BYTES + 1), "limit", f"at most {EVENT_BYTES}"),
    "empty curve": ("outcome", curve(targets=[], values=[]), "malformed", "`targets` must be a list"),
    "long curve": ("advice", curve(targets=[1] * (CURVE_TARGETS + 1), forecasts={}), "limit", "10,000 targets"),
    "bad target in a curve": ("outcome", curve(targets=[1, 2.5], values=[1, 2]), "invalid_value", "at index 1"),
    "too few values": ("outcome", curve(values=[1]), "malformed", "has 1 for 2"),
    "too few forecasts": ("advice", curve(forecasts={"a": [1, 2], "b": [1]}), "malformed", "list of 'b'"),
    "too few horizons": ("advice", curve(forecasts={}, horizons=[]), "malformed", "has 0 for 2"),
    "two kinds of horizon": ("advice", curve(forecasts={}, horizons=[1, 2], horizon=1), "malformed", "not both"),
    "one forecast for a curve": (
        "advice",
        curve(forecasts={"a": [1, 2], "b": 1}),
        "invalid_value",
        "'b' must be a list",
    ),
    "one value for a curve": ("outcome", curve(value=1), "malformed", "missing required field `values`"),
    "NaN in a curve": ("advice", curve(forecasts={"a": [1, float("nan")]}), "malformed", "send null"),
    "withdrawal with values": ("outcome", curve(values=[None, 0], withdraw=True), "invalid_value", "has no value"),
    "avro with no registry": ("advice", b"\0\0\0\0\7\2s\2\2\0", "malformed", "schema id 7, set [registry] url"),
    "framed NaN": ("advice", b"\0\0\0\0\7" + advice('{"a": NaN}'), "malformed", "send null"),
    "only a frame": ("advice", b"\0\0\0\0\7", "malformed", "JSON"),
}
