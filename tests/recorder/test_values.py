import json
import random
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest

from auditor.recorder import Recorder
from tests.support.recording import lines


class Card:
    def __init__(self, number):
        self.number = number


class Slotted:
    __slots__ = ("number",)

    def __init__(self, number):
        self.number = number


@dataclass
class Data:
    number: object


class Model(pydantic.BaseModel):
    number: object


class Colour(Enum):
    RED = "red"


class Hostile:
    def __getattribute__(self, name):
        raise RuntimeError


def loop(*items):
    looped = [*items]
    looped.append(looped)
    return looped


def web(size):
    cards = [Card(None) for _ in range(size)]
    for card in cards:
        card.number = [*cards]
    return cards


def with_middle(number):
    array = np.zeros(100_000)
    array[50_000] = number
    return array


NOON = datetime(2030, 1, 2, 12, 0, 0, 250_000, UTC)
PARIS = NOON.astimezone(timezone(timedelta(hours=1)))
# The values in a group are equal, and differ from those in any other.
GROUPS = [
    [10, 10.0, Decimal("10.00"), Decimal("1E+1"), np.float64(10), np.int8(10)],
    [10.5, Decimal("10.5"), Decimal("10.50"), "10.50"],
    [10**20, 1e20],
    [0, -0.0],
    [100],
    [1.05],
    [1],
    ["1"],
    [True],
    [None],
    ["costs 10.0, or so"],
    ["costs 10, or so"],
    [NOON, PARIS, PARIS.isoformat(), str(NOON), NOON.replace(tzinfo=None), pd.Timestamp(NOON)],
    [NOON + timedelta(microseconds=1)],
    [date(2030, 1, 2), "2030-01-02"],
    ["2030-13-45T99:00:00"],
    [UUID(int=7), str(UUID(int=7))],
    [Colour.RED, "red"],
    [Path("a/b"), "a/b"],
    [{"a": 1, "b": [2.0]}, {"b": (2,), "a": 1}, MappingProxyType({"a": 1, "b": deque([2])})],
    [{1: NOON, "a": Data(3)}, {"a": {"number": 3}, "1": str(NOON)}],
    [{1: Colour.RED}, {"1": "red"}],
    [{3, 11}, {11, 3}, frozenset({3, 11})],
    [{3, "a", None}, {None, "a", 3}],
    [Card("secret"), Card("secret"), Data("secret"), Model(number="secret"), {"number": "secret"}],
    [Card("other")],
    [Slotted(1), Slotted(1.0)],
    [Slotted(2)],
    [np.array([1.0, 2.5]), [1, 2.5]],
    *(
        [shape(with_middle(number)), shape(with_middle(number))]
        for number in (1, 2)
        for shape in (np.array, lambda a: {0: a}, lambda a: pd.DataFrame({"a": a[49_000:51_000]}))
    ),
    *([pl.DataFrame({"b": with_middle(number)[49_000:51_000]})] for number in (1, 2)),
    [loop(1), loop(1)],
    [loop(2)],
    ["\ud800"],
    [b"\xff"],
    [2**80],
    [web(30)],
    [Hostile()],
]


@pytest.mark.parametrize("values", [False, True])
def test_what_is_logged_is_equal_only_for_equal_values(logs, values):
    branch = Recorder(logs, run="r", values=values).branch("A")
    for key, group in enumerate(GROUPS):
        for value in group:
            branch.write(str(key), value)
    logged = {}
    for event in lines(logs)[1:]:
        logged.setdefault(int(event["key"]), set()).add(json.dumps(event["value"]))
    assert [texts for texts in logged.values() if len(texts) > 1] == []
    assert len(set.union(*logged.values())) == len(GROUPS)
    assert ("secret" in str(logged)) == values


def test_none_is_a_value_and_no_value_is_none(logs, recorder):
    branch = recorder.branch("A")
    branch.write("k", None)
    branch.write("k")
    assert ["value" in event for event in lines(logs)[1:]] == [True, False]


def test_json_values_are_logged_in_full_as_they_are(logs):
    def value(depth):
        kind = rng.randrange(5 if depth else 3)
        if kind < 2:
            return rng.randint(-999, 999) * 10 ** rng.randint(-30, 30) if kind else rng.randint(0, 2000) / 100
        if kind == 2:
            return "x" + "".join(rng.choices('01.e:,"\\]é', k=rng.randrange(8)))
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return items if kind == 3 else {f"{place}.0": item for place, item in enumerate(items)}

    rng, branch = random.Random(0), Recorder(logs, run="r", values=True).branch("A")
    values = [value(3) for _ in range(500)]
    for each in values:
        branch.write("k", each)
    as_floats = [
        json.loads(json.dumps(each), parse_int=float)
        for each in ([e["value"] for e in lines(logs)[1:]], values)
    ]
    assert as_floats[0] == as_floats[1]


def test_a_pin_in_memory_cannot_be_guessed_by_recording_each_candidate(tmp_path):
    program = """
import sys
from auditor.recorder import RecordedMapping, Recorder
recorder = Recorder(sys.argv[1], run="r")
RecordedMapping(recorder, {})["pin"] = 1234
recorder.external("by-hand").read("pin", 1234)
"""
    for name in ("victim", "guesser"):
        subprocess.run([sys.executable, "-c", program, tmp_path / name], check=True)
    victim, guesser = ({event["value"] for event in lines(tmp_path / name)} for name in ("victim", "guesser"))
    assert len(victim) == len(guesser) == 1
    assert victim != guesser
