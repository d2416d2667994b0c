"""What the report says, and what it refuses to say."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from attribution_dag.answers import budget
from attribution_dag.answers.results import gather
from attribution_dag.report import charts, checks, findings, tables, words
from attribution_dag.report.page import render
from attribution_dag.report.plots import axis
from attribution_dag.report.sections.answer import answer_section
from attribution_dag.report.sections.stages import stages_section
from attribution_dag.settings import Settings
from tests.answers.faults import FAULTS, with_experiment, without_faults
from tests.report import made_up


def text(results):
    """The page's words. No run may print a missing number, in words or in a chart."""
    page = render(results).partition("</style>")[2]
    assert not re.search(r"\b(nan|inf|None|NaT)\b", page + "".join(charts(results).values()))
    assert tables(results)
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def verdicts(results):
    return {check.name: check.verdict for check in checks(results)}


def test_the_first_screen_ranks_only_measurable_effects(three):
    found = answer_section(three)

    assert found.title == "Ads caused about 270 of your 500 conversions"
    ranks = {row.channel: row.rank for row in found.rows}
    assert ranks == {"search": 1, "display": 2, "retargeting": None}
    search, _, placebo = found.rows
    assert search.cells["Conversions added"].text == "180"
    assert search.cells["Revenue added"].text == "14,400"
    assert search.cells["True answer"].text == "189"
    assert placebo.cells["Conversions added"].text == "little or no effect"
    assert placebo.cells["Last touch"].note == f"{placebo.last_touch - placebo.high:.0f}+ too many"
    assert search.cells["Last touch"].note == "within range"
    assert found.tiles["Would happen without ads"].text == "46%"


def test_returns_divide_by_spend(three):
    returns = tables(three)["returns"].set_index("Channel")
    assert returns.loc["search", "Incremental ROAS"].startswith("4.80 (")  # 180 * 80 / 3000
    assert returns.loc["search", "Cost per added conversion"].startswith("16.67 (")
    assert returns.loc["search", "Marginal ROAS"].startswith("3.46 (")  # 4.8 / log(4)
    assert returns.loc["retargeting", "Cost per added conversion"].startswith("little or no")


def test_a_campaign_that_did_nothing_says_so_and_moves_no_money():
    page = text(made_up.results(sizes=[10, -5, 0]))
    assert "No channel added much" in page
    assert "No change of budget is recommended" in page
    assert "Recommended budget" not in page and "Ads caused about" not in page


def test_the_papers_clock_moves_no_money(three):
    assert "budget" in tables(three)
    assert "budget" not in tables(replace(three, summary={**three.summary, "preset": "paper"}))


def test_a_harmful_channel_is_named_and_not_ranked():
    results = made_up.results(sizes=[200, -60, 0])
    assert [row.rank for row in answer_section(results).rows] == [1, None, None]
    assert "Conversions were lower with “display”" in text(results)


def test_without_money_there_is_none_on_the_page():
    page = text(made_up.results(money=False, stages=["disengaged"]))
    assert "ROAS" not in page and "Revenue" not in page
    assert "Add spend" in page and "no flows to draw" in page


def test_the_papers_tables_appear_only_if_they_converged(three):
    whole, partial = text(three), text(replace(three, funnel=replace(three.funnel, tables=None)))
    for title in [*(f"Table {number}." for number in range(1, 10)), "Transition matrices"]:
        assert title in whole
        assert (title in partial) == (title[-2] in "12389")
    assert "did not converge" in partial and "Stages over time" in partial


def test_shares_in_the_stages_are_printed_as_ranges_or_not_at_all(three):
    ends = {"mean": 0.3, "low": 0.2, "high": 0.6}
    ranged = replace(
        three.funnel,
        starting=pd.DataFrame([{"stage": "disengaged", "mean": 0.9, "low": 0.8, "high": 0.97}]),
        on_their_way=pd.DataFrame(ends, three.funnel.over_time.index),
    )
    page = text(replace(three, funnel=ranged))
    assert "20% to 60% were on their way" in page and "80% to 97% begin disengaged" in page
    assert stages_section(ranged).over_time.y.high > 0.85
    assert "on their way" not in text(three)


def test_only_ads_that_move_people_are_marked(three):
    rows = stages_section(three.funnel).movers.rows
    marked = {row[0]: [cell.tone == "raises" for cell in row[1:]] for row in rows[1:]}
    assert marked["search impression"] == [True, True, False]
    assert not any(marked["retargeting impression"])
    assert rows[0] == ["no ads", "5.8%", "5.8%", "3.2%"]  # 0.2% + 99.8% of (5% + 0.625%), and so on


@pytest.mark.parametrize("method", ["last_touch", "markov", "shapley", "dda"])
def test_path_methods_never_claim_cause(method):
    results = made_up.path_table_results([method])
    page = text(results)
    assert "describe paths and do not measure cause" in page
    assert "caused" not in page and "Conversions added" not in page
    assert verdicts(results)["limits"] == "take care"


def test_a_run_with_no_answer_gives_the_reasons():
    dataset = made_up.random_dataset(made_up.THREE, users=40)
    page = text(gather(dataset, Settings(), skipped={"funnel": "Ten conversions are too few."}))
    assert "No method could answer" in page and "Ten conversions are too few." in page


def test_sampling_and_change_are_shown(three):
    funnel = replace(three.funnel, sampled="One in ten non-converters was kept.")
    page = text(replace(three, funnel=funnel, previous=three.credit))
    assert "One in ten non-converters was kept." in page and "Share before" in page


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_check_comes_first_with_a_remedy(three, name):
    sound = without_faults(three)
    assert "take care" not in verdicts(with_experiment(sound, 5)).values()

    first, second, *_ = checks(FAULTS[name](sound))

    assert (first.name, first.passed, second.passed) == (name, False, True)
    assert first.finding and first.remedy


def test_every_verdict_has_a_finding_though_the_page_leaves_out_that_credit_adds_up(three):
    found = findings(three)

    assert list(found) == list(three.verdicts)
    assert found.pop("adds_up") == "Each method that gives credit shares out the 500 conversions."
    assert found == {check.name: f"{check.finding} {check.remedy}" for check in checks(three)}


def test_the_budget_is_optimised_once_however_often_it_is_shown(three, monkeypatch):
    reallocate = Mock(wraps=budget.reallocate)
    monkeypatch.setattr(budget, "reallocate", reallocate)
    text(replace(three))
    assert reallocate.call_count == 1


def test_a_report_of_rules_loads_no_compiler_sampler_or_optimiser():
    code = (
        "import sys; from attribution_dag.report import page; from tests.report import made_up\n"
        "page.render(made_up.path_table_results(['last_touch', 'markov']))\n"
        "sys.exit(' '.join({'numba', 'scipy.optimize'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(
    ("form", "number", "shown"),
    [
        (words.count, -0.01, "0"),
        (words.count, 2.46, "2.5"),
        (words.count, -12345.6, "−12,346"),
        (words.count, np.nan, "–"),
        (words.money, 1_234_567, "1.23M"),
        (words.percent, 0.0004, "0.04%"),
        (words.percent, 0.998, "99.8%"),
        (words.percent, 1.0, "100%"),
        (words.percent, 0.0, "0%"),
    ],
)
def test_numbers_are_rounded_for_reading(form, number, shown):
    assert form(number) == shown


def test_an_axis_holds_zero_and_the_data_at_any_scale():
    rng = np.random.default_rng(0)
    for _ in range(300):
        numbers = rng.normal(rng.normal(0, 3), 1, 3) * 10 ** rng.uniform(-2, 10)
        scale = axis([*numbers, np.nan])
        marks, labels = zip(*scale.ticks, strict=True)
        assert all(0 <= scale.at(number) <= 100 for number in [0, *numbers, *marks])
        assert len(set(labels)) == len(labels) > 1
