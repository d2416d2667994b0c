"""Each check's sentences follow from the result that they describe."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attribution_dag import attribute
from attribution_dag.inputs.quality import Finding
from attribution_dag.report import checks, findings, tables
from attribution_dag.report.page import render
from tests.answers.faults import FAULTS, groups, with_benchmarks, with_experiment, without_faults
from tests.funnel.logs import shop
from tests.report import made_up


def said(results, name):
    (check,) = (check for check in checks(results) if check.name == name)
    return check.verdict, f"{check.finding} {check.remedy}"


@pytest.mark.parametrize(
    ("predicted", "observed", "verdict", "gate", "words"),
    [
        ([400, 100, 40], [410, 95, 44], "passed", False, "No group of them is off by a factor"),
        ([400, 100, 40], [400, 100, 80], "take care", False, "3, coldest first, had 80 against 40"),
        ([400, 100, 40], [400, 50, 40], "take care", False, "2 of 3, coldest first, had 50"),
        ([400, 100, 4], [400, 100, 8], "passed", False, "8 against 4 predicted, which chance can"),
        ([400, 100, 40], [300, 200, 40], "take care", True, "Its groups are further off"),
        ([400, 100, 40], [560, 140, 56], "take care", True, "were 756. That is further off"),
        ([2, 1, 1], [1, 2, 0], "note", False, "too few to test"),
    ],
)
def test_held_out_groups(three, predicted, observed, verdict, gate, words):
    held_out = replace(three.benchmarks, calibration=groups(predicted, observed))
    results = replace(three, benchmarks=held_out)
    found, text = said(results, "held_out")
    assert (found, results.failed_gates) == (verdict, ["held_out"] * gate)
    assert words in text
    assert ("Nothing to do" in text) == (verdict == "passed")


@pytest.mark.parametrize(
    ("name", "sound", "spoilt"),
    [
        ("adds_up", "shares out the 500", "does not add up to the 500 conversions for: "),
        ("truth", "holds it for 3 of 3", "too narrow here"),
        ("convergence", "Nothing to do", "With 3% of draws divergent"),
        ("state_count", "no other predicts", "favoured 4, but"),
        ("benchmarks", "no simpler model does better", "“Logit” is better by more than chance"),
        ("data_quality", "Nothing needs fixing", "The finding below may move"),
        ("limits", "Every channel has", "cannot test"),
        ("stability", "No channel has moved", "moved beyond the earlier range"),
    ],
)
def test_a_check_says_why_it_passed_and_why_it_failed(three, name, sound, spoilt):
    results = without_faults(three)
    passing, failing = findings(results)[name], findings(FAULTS[name](results))[name]
    assert sound in passing and spoilt not in passing
    assert spoilt in failing and sound not in failing


def test_agreement_names_the_channels_that_an_experiment_tested(three):
    assert said(three, "agreement")[0] == "note"
    verdict, text = said(with_experiment(three, 5), "agreement")
    assert verdict == "passed" and "agrees with the withheld ads on “search”" in text
    verdict, text = said(with_experiment(three, 100), "agreement")
    assert verdict == "take care" and "contradict the model on “search”" in text
    assert said(with_experiment(three, np.nan), "agreement")[0] == "note"


def test_a_check_that_compared_nothing_does_not_pass(three):
    one = replace(three, state_counts=three.state_counts[three.state_counts["chosen"]])
    renamed = replace(three, previous=three.credit.assign(channel=three.credit["channel"] + "!"))
    assert said(one, "state_count")[0] == said(renamed, "stability")[0] == "note"


def test_a_benchmark_ahead_by_chance_is_not_called_worse(three):
    close = with_benchmarks(
        three, "table", conversion_rmse=[0.09, 0.1, 0.1, 0.1], rmse_gap_error=0.01
    )
    verdict, text = said(close, "benchmarks")
    assert verdict == "passed" and "within chance" in text


def test_two_states_are_not_told_to_be_fewer():
    two = FAULTS["convergence"](made_up.results(stages=["disengaged"]))
    assert "fewer states" not in said(two, "convergence")[1]


def test_a_note_is_never_called_nothing(three):
    note = Finding("decimal", "note", "Commas separate thousands.", "Set input.decimal.")
    results = replace(three, quality=replace(three.quality, findings=[note]))
    verdict, text = said(results, "data_quality")
    assert verdict == "passed" and "would move the answer" in text


def test_duplicate_rows_are_a_warning_with_their_size():
    log = shop()
    results = attribute(pd.concat([log, log]), methods=["linear"])
    assert said(results, "data_quality")[0] == "take care"
    assert "50% of the conversions and 50% of the revenue" in render(results)


SMALL = shop(users=60)
BUYERS = SMALL[SMALL["user_id"].isin(SMALL.loc[SMALL["event"] == "conversion", "user_id"])]
TABLE = pd.DataFrame({"path": ["a", "a > b"], "conversions": [90, 60], "nulls": [900, 300]})


@pytest.mark.parametrize(
    ("data", "methods", "remedy", "wrong"),
    [
        (SMALL, None, "larger log: at this rate, about", "did not convert"),
        (BUYERS, None, "larger log, with the users who did not convert", "`nulls`"),
        (TABLE, None, "Supply the event log", "did not convert"),
        (SMALL, ["linear"], "was not asked for", "larger log"),
    ],
)
def test_the_way_to_a_causal_answer_fits_the_data(data, methods, remedy, wrong):
    results = attribute(data, methods=methods)
    text = said(results, "limits")[1]
    assert remedy in text
    assert wrong not in " ".join([text, *results.summary["skipped"].values()])


@pytest.mark.parametrize("flagged", [False, True])
def test_one_huge_order_is_flagged_beside_roas(flagged):
    log = shop()
    if flagged:
        log.loc[log["value"].idxmax(), "value"] = 19 * log["value"].sum()
    spend = pd.DataFrame({"channel": ["display", "video", "search"], "spend": 100.0})
    results = attribute(log, spend=spend, methods=["linear"])
    money = render(results).partition('id="money"')[2].partition("</section>")[0]
    assert ("One order is 95% of the revenue" in money) == flagged
    assert tables(results)["returns"]["ROAS"].str.contains("outsized").all() == flagged
