"""No false alarm and no false clean, on degraded logs of executors that know what happened."""

import random

import pytest

from tests.support.episodes import DEGRADATIONS, PROTOCOLS, score

LEAST_DECIDED = {"no-values": 0.45, "few-values": 0.8, "whole-seconds": 0.85}
VALUES = ("ideal", "no-versions", "few-values", "no-values", "versions-on-reads", "schema-version")
RUNS = ("ideal", "sandboxes", "run-per-request")
CLOCKS = ("ideal", "seq-per-process", "skewed-clocks", "whole-seconds")
SHIPPING = ("ideal", "delivered-twice", "cut")


@pytest.mark.parametrize("visible", PROTOCOLS)
@pytest.mark.parametrize("style", DEGRADATIONS)
def test_each_way_of_degrading(style, visible):
    plain, declared = (score([style], visible, each) for each in (False, True))
    assert set(plain) | set(declared) <= {"right", "undecided"}
    assert plain["right"] >= LEAST_DECIDED.get(style, 0.9) * plain.total()
    assert declared["right"] >= 0.85 * declared.total()


@pytest.mark.parametrize("seed", range(40))
def test_ways_of_degrading_together(seed):
    rng = random.Random(seed)
    styles = {rng.choice(each) for each in (VALUES, RUNS, CLOCKS, SHIPPING)}
    tally = score(styles, rng.choice(list(PROTOCOLS)), rng.random() < 0.5, seed)
    assert tally["false alarm"] == tally["false clean"] == 0, styles
    assert tally["right"] >= 0.3 * tally.total(), styles


@pytest.mark.parametrize("visible", PROTOCOLS)
@pytest.mark.parametrize("values", ["few-values", "no-values"])
def test_times_that_happen_to_give_a_legal_order_prove_nothing(values, visible):
    tallies = [score([values, "whole-seconds"], visible, True, seed) for seed in range(3)]
    assert set().union(*tallies) == {"right", "undecided"}
