"""How well each channel is known, and what follows from that."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attribution_dag import attribute
from attribution_dag.answers.evidence import too_wide
from attribution_dag.credit import BASELINE
from attribution_dag.estimate import Estimate
from tests.answers.faults import FAULTS, doubting, with_experiment
from tests.report import made_up


def judged(results):
    effects = results.effects
    assert effects["evidence"].equals(results.headline["evidence"][effects.index])
    return (effects["evidence"] + " " + effects["reason"]).str.strip().to_dict()


def with_strength(results, *strength):
    return replace(results, support=results.support.assign(strength=strength))


@pytest.mark.parametrize(
    ("low", "high", "reached", "wide"),
    [
        (0, 55, 90, True),
        (0.5, 55, 90, True),  # Just missing zero says no more.
        (-55, -0.5, 90, False),
        (-20, 2, 90, False),  # Whether it harms or does nothing, it should get less.
        (21, 67, 90, False),
        (0.5, 7, 40, False),
        (-1, 6, 80, False),
        (-1, 6, 20, True),  # For a small channel, the same range leaves room for a large lift.
    ],
)
def test_a_range_must_give_a_size_or_rule_out_a_usual_effect(low, high, reached, wide):
    assert too_wide(Estimate((low + high) / 2, low, high), reached) == wide


def test_unknown_differs_from_no_effect_and_comes_last():
    results = made_up.results(["a", "b", "c"], sizes=[0, 0, 200])
    results = replace(results, support=results.support.assign(reached=[50, 400, 400]))
    assert list(judged(results).items()) == [("c", "model"), ("b", "model"), ("a", "unknown wide")]
    assert set(results.credit.query("method != 'funnel'")["evidence"]) == {"descriptive"}


def test_an_experiment_counts_by_its_strength_and_outlasts_a_failed_gate(three):
    tested = with_strength(three, 1, 0.99, 0)
    assert judged(tested) == {"search": "experiment", "display": "model", "retargeting": "model"}

    failed = FAULTS["held_out"](tested)

    assert list(judged(failed).values()) == ["experiment", *["unknown failed_gate"] * 2]
    assert list(failed.effects["direction"]) == ["helps", "unclear", "unclear"]
    assert failed.summary["total"]["evidence"] == failed.headline["evidence"][BASELINE] == "unknown"
    assert failed.budget.plan is None and list(failed.budget.curves) == ["search"]
    assert with_strength(failed, 1, 1, 1).summary["total"]["evidence"] == "experiment"


@pytest.mark.parametrize(("channel", "total"), [("display", "unknown"), ("retargeting", "model")])
def test_a_doubted_channel_is_unknown_and_so_is_a_total_that_leans_on_it(three, channel, total):
    results = doubting(three, channel)
    assert judged(results) == dict.fromkeys(made_up.THREE, "model") | {channel: "unknown doubted"}
    assert results.summary["total"]["evidence"] == total


def test_a_model_that_its_experiment_contradicts_is_unknown(three):
    tested = with_strength(three, 2, 2, 2)
    assert set(judged(with_experiment(tested, 5)).values()) == {"experiment"}
    assert set(judged(with_experiment(tested, 100)).values()) == {"unknown contradicted"}


def test_the_budget_leaves_an_unknown_channel_as_it_is():
    known = made_up.results(["a", "b", "c"], sizes=[250, 0, 0])
    assert (known.budget.plan.channels["multiplier"][["b", "c"]] < 0.9).all()

    plan = doubting(known, "b").budget.plan

    assert plan.channels.loc["b", "multiplier"] == 1 > plan.channels.loc["c", "multiplier"]


def frequent_buyers(held_out):
    """Each of 400 users buys about seven times after a video, or five if it was withheld."""
    rng, users = np.random.default_rng(0), np.arange(400)
    buyers = np.repeat(users, rng.poisson(np.where(users < held_out, 5, 7)))
    hours = np.append(np.zeros(400), rng.uniform(1, 500, len(buyers)))
    return pd.DataFrame(
        {
            "user_id": np.append(users, buyers),
            "timestamp": pd.Timestamp("2024-03-04") + pd.to_timedelta(hours, "h").round("s"),
            "event": [
                *np.where(users < held_out, "withheld", "impression"),
                *["conversion"] * len(buyers),
            ],
            "channel": ["video"] * 400 + [None] * len(buyers),
        }
    )


def test_one_withheld_row_changes_nothing_but_a_holdout_does():
    log, methods = frequent_buyers(1), ["linear", "ipw"]
    one, none = (attribute(rows, methods=methods) for rows in (log, log[1:]))
    pd.testing.assert_frame_equal(one.credit, none.credit)
    assert judged(one) == {"video": "descriptive"}
    for name in ("limits", "agreement"):
        assert one.verdicts.get(name) == none.verdicts.get(name)

    assert judged(attribute(frequent_buyers(100), methods=methods)) == {"video": "experiment"}
