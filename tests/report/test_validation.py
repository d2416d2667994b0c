"""What a failed or a passed test on the log does to the evidence, the gates and the page."""

from dataclasses import replace

import pandas as pd
import pytest

from attribution_dag.report import findings, write_outputs
from tests.answers.faults import with_tests
from tests.report import made_up


@pytest.fixture(scope="module")
def sound():
    return made_up.results()


def unknown(results):
    return results.summary["unknown"]


def test_placebos_that_get_nothing_change_nothing(sound):
    results = with_tests(sound, ("placebo_random", "", 0, -3, True))
    assert (results.failed_gates, unknown(results)) == ([], unknown(sound))
    assert "furthest from zero got −3 of" in findings(results)["placebos"]
    assert "validation" not in results.verdicts


def test_a_failed_placebo_leaves_every_channel_unknown_and_keeps_the_champion(sound):
    results = with_tests(sound, ("placebo_calendar", "", 0, 80, False))
    assert results.failed_gates == ["placebos"]
    assert unknown(results) == dict.fromkeys(made_up.THREE, "failed_gate")
    assert "one by 80 (70 to 90)" in findings(results)["placebos"]


@pytest.mark.parametrize(
    ("test", "check", "words"),
    [
        ("placebo_shifted", "placebos", "as much on “search”"),
        ("halves", "validation", "halves of the users disagree on “search”"),
        ("lift_test", "validation", "without them disagree on “search”"),
    ],
)
def test_a_channels_own_test_spoils_that_channel_alone(sound, test, check, words):
    results = with_tests(sound, (test, "search", 0, 80, False), full=True)
    assert (results.failed_gates, unknown(results)["search"]) == ([], "doubted")
    assert list(unknown(results).values()).count("doubted") == 1
    assert not results.verdicts[check].passed
    assert words in findings(results)[check]


def test_planted_effects_give_the_smallest_that_can_be_detected(sound):
    planted = ("planted", "", 50, 45, True), ("planted", "", 100, 104, True)
    said = findings(with_tests(sound, *planted, full=True, smallest=30))["validation"]
    assert "effects of 50 and 100 conversions, and the model found 45 and 104" in said
    assert "is about 30 conversions" in said
    missed = with_tests(sound, ("planted", "", 50, 5, False), full=True)
    assert not missed.verdicts["validation"].passed
    assert "cannot be relied on to detect" in findings(missed)["validation"]


def test_a_fit_that_could_not_be_tested_is_not_said_to_pass(sound):
    results = replace(sound, validation=None, untested="Nothing to imitate.")
    assert not results.verdicts["placebos"].tested
    assert findings(results)["placebos"].endswith("invented ads. Nothing to imitate.")


def test_the_file_has_each_test(sound, tmp_path):
    write_outputs(with_tests(sound, ("halves", "=search", 7, 9, True), full=True), tmp_path)
    assert pd.read_csv(tmp_path / "validation.csv").to_dict("records") == [
        dict(test="halves", channel="'=search", expected=7, found=9, low=-1, high=19, passed=True)
    ]
