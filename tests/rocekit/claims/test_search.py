"""The search, on made summaries."""

import math

import pytest

from rocekit.claims.cells import Cell
from rocekit.claims.figures import mean_fct
from rocekit.claims.search import search
from rocekit.claims.spaces import SPACES, Course, Space
from rocekit_spec.errors import InputError
from tests.rocekit.claims.made import MadeRuns, summary

LINE = Course("line", [Cell("line", {})], [mean_fct])


def searched(make, space=SPACES["irn"], **options):
    runs = MadeRuns(make)
    return search(space, LINE, runs, title="a test", **options), runs.asked


def bowl(settings):
    """Its bottom is at none of the starts."""
    irn = settings.irn
    return summary(10 + abs(math.log((irn.cap or 44) / 128)) + abs(math.log(irn.threshold / 3)))


def test_it_finds_the_best_within_its_budget_and_the_same_each_time():
    found, asked = searched(bowl)
    assert (found.settings["irn.cap"], found.settings["irn.threshold"]) == (128, 3)
    assert found.percent_better == pytest.approx(17.8, abs=0.1)
    first = [it.irn for it in asked if it.seed == 100]
    assert len(first) == len({it.model_dump_json() for it in first}) == found.tried == 40
    assert {it.seed for it in asked} == {100, 101, 102}
    assert searched(bowl) == (found, asked)


def test_what_was_only_lucky_on_the_first_seed_does_not_win():
    def make(settings):
        is_default = not any([settings.irn.cap, settings.irn.timeout_low, settings.irn.timeout_high])
        return summary(
            10 if is_default and settings.irn.threshold == 1 else 5 if settings.seed == 100 else 11
        )

    found, _ = searched(make, budget=8)
    assert (found.settings, found.percent_better) == ({}, 0)


def test_a_setting_that_is_refused_or_leaves_flows_unfinished_loses():
    space = Space({}, [LINE], [[{}, *({"irn.cap": cap} for cap in (-1, 2, 3, 4))]])
    results = {None: summary(None), 2: InputError("no"), 3: summary(9), 4: summary(None)}
    found, _ = searched(lambda settings: results[settings.irn.cap], space)
    assert (found.settings, found.percent_better, found.tried) == ({"irn.cap": 3}, None, 5)
    with pytest.raises(InputError, match="every setting was refused"):
        searched(lambda settings: summary(None), space)


@pytest.mark.parametrize("scheme", SPACES)
def test_every_step_of_a_space_is_a_setting(scheme):
    space = SPACES[scheme]
    cell = space.courses[0].cells[0] | space.chosen
    assert len(space.ladders) >= 4
    for ladder in space.ladders:
        assert ladder.count({}) == 1
        # Twice a share may be over 1, which the search passes over.
        for step in ladder[:3] if scheme in ("pacc", "netcc", "lcc") else ladder:
            (cell | step).load()


def test_rivals_are_searched_on_the_same_cells():
    assert SPACES["sack"].courses == SPACES["irn"].courses
    assert all(SPACES[it].courses == SPACES["dcqcn"].courses for it in SPACES.keys() - {"sack", "irn"})


def test_the_known_strong_settings_are_always_tried():
    _, asked = searched(lambda settings: summary(1), SPACES["dcqcn"], budget=4)
    assert {it.switch.kmin for it in asked if it.dcqcn.increase_period == 55_000} == {
        25_000,
        100_000,
        200_000,
    }
    _, asked = searched(lambda settings: summary(1), budget=4)
    assert {(it.irn.cap, it.irn.timeout_high) for it in asked} >= {(1024, 20_000), (32, 100_000)}
