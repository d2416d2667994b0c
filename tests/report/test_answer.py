"""The page, the terminal and the files give one answer, and claim no more than its evidence."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from attribution_dag import attribute
from attribution_dag.cli.terminal import Terminal
from attribution_dag.estimate import Estimate
from attribution_dag.report import findings, tables, words, write_outputs
from attribution_dag.report.sections.answer import answer_section
from attribution_dag.report.sections.lift_tests import lift_tests_section
from tests.answers.faults import FAULTS, doubting, without_faults
from tests.answers.test_evidence import frequent_buyers, with_strength
from tests.report import made_up
from tests.report.test_findings import text

NUMBER = re.compile(r"−?\d[\d,]*(?:\.\d+)?")


@pytest.fixture(scope="module")
def mixed():
    """One channel helps, one does little or nothing, and one's range is too wide."""
    tests = made_up.lift_tests(("helps", 120, 3, 110), ("vague", 15, 2, 0))
    results = made_up.results(["helps", "idle", "vague"], sizes=[250, 0, 17], lift_tests=tests)
    return replace(results, support=results.support.assign(reached=[400, 400, 50]))


def printed(results, capsys):
    terminal = Terminal()
    terminal.publish(results, Path("out"))
    terminal.conclude()
    return capsys.readouterr().out


def test_unknown_reads_differently_from_no_effect(mixed):
    answer = answer_section(mixed)
    _, idle, vague = (row.cells["Conversions added"] for row in answer.rows)
    assert (idle.text, vague.text) == ("little or no effect", "unknown")
    assert idle.note and vague.note
    assert "The effect of “vague” is unknown: the range is too wide to act on." in answer.sentences
    assert mixed.summary["unknown"] == {"vague": "wide"}
    assert (
        tables(mixed)["budget"].set_index("Channel")["Change"]["vague"] == "keep (effect unknown)"
    )
    assert "Do not act on the “Funnel” figures for “vague”" in text(mixed)


def test_an_experiment_that_leaves_a_wide_range_does_not_leave_nothing_to_do(mixed):
    results = with_strength(without_faults(mixed), 1, 1, 1)
    assert "The effect of “vague” is still unknown. A larger" in findings(results)["limits"]


def test_a_range_far_below_zero_is_not_called_no_effect():
    results = made_up.results(["helps", "loses"], sizes=[250, -25])
    answer = answer_section(replace(results, support=results.support.assign(reached=[400, 200])))
    assert answer.rows[1].cells["Conversions added"].text == "little gain, may harm"
    assert "no effect" not in " ".join(answer.sentences)


def test_after_a_failed_gate_no_estimate_or_range_leads(mixed):
    failed = FAULTS["held_out"](replace(mixed, previous=mixed.credit))
    answer, shown = answer_section(failed), tables(failed)
    assert answer.title == "How many of your 500 conversions came from ads is unknown"
    assert answer.sentences == ["The effect of each channel is unknown: the model failed a check."]
    cells = [
        *shown["channels"][["Conversions added", "Revenue added"]].to_numpy().flat,
        *shown["returns"].iloc[:, 2:5].to_numpy().flat,
        *shown["lift_tests"]["Result"],
        str(answer.tiles["Caused by ads"]),
    ]
    assert not NUMBER.search(" ".join(cells))
    assert "budget" not in shown and "Ads caused" not in text(failed)


def test_a_channel_does_not_do_the_most_while_another_is_in_doubt(three):
    assert "“search” did the most." in answer_section(three).sentences
    doubted = answer_section(doubting(three, "retargeting"))
    assert "though “retargeting” may be as strong" in doubted.sentences[0]


def test_a_channel_without_a_holdout_is_unknown_beside_one_that_has_it():
    log = frequent_buyers(100)
    log = pd.concat([log, log[200:300].assign(channel="radio")])
    answer = answer_section(attribute(log, methods=["ipw"]))
    assert [(row.channel, row.evidence) for row in answer.rows] == [
        ("video", "experiment"),
        ("radio", "unknown"),
    ]


def test_paths_and_small_logs_are_described_and_told_what_would_give_more():
    paths = pd.DataFrame({"path": ["a", "b", "a > b"], "conversions": [90, 50, 70], "nulls": 900})
    small = frequent_buyers(0).query("event == 'impression' or user_id < 8")
    small = small.assign(channel=small["channel"].mask(small.index.isin(range(0, 400, 2)), "tv"))
    for data, remedy in (
        (paths, "event log"),
        (small.drop_duplicates(["user_id", "event"]), "conver"),
    ):
        results = attribute(data, audience=5000)
        page = text(results)
        assert set(results.effects["evidence"]) == {"descriptive"}
        assert results.summary["headline"] == "markov" and results.summary["total"] is None
        assert "describe paths and do not measure cause" in page
        assert not re.search("caused about|linked to|[Cc]onversions added", page)
        assert remedy in page.partition("To measure cause")[2].partition("Can I trust")[0]
        assert data is not paths or results.of("udda")["incremental"].notna().all()
    alone = text(attribute(paths, audience=5000, methods=["udda"]))
    assert "do not measure cause" in alone and not re.search("caused|Conversions added", alone)


def test_a_lift_test_stands_beside_the_log_and_the_result(mixed):
    assert tables(mixed)["lift_tests"].iloc[0].to_dict() == {
        "Channel": "helps (11 Mar 2024 to the end, 50% of users)",
        "The test": "120 (114 to 126)",
        "The log alone": "110 (98 to 122)",
        "Result": "121 (116 to 126)",
    }
    assert "The test and the log disagree on “vague”." in text(mixed)
    assert (
        "too imprecise to settle “vague”"
        in lift_tests_section(with_strength(mixed, 1, 0, 0)).finding
    )
    assert "imprecise" not in lift_tests_section(with_strength(mixed, 1, 0, 1)).finding


def test_a_lift_test_that_no_method_could_use_is_not_passed_over(capsys):
    tests = [{"channel": "video", "lift": 50, "standard_error": 5}]
    results = attribute(frequent_buyers(0), methods=["linear"], funnel={"lift_tests": tests})
    for shown in (text(results), printed(results, capsys)):
        assert "Your lift test could not be used" in shown


@pytest.mark.parametrize("run", ["mixed", "path_table"])
def test_the_terminal_gives_the_pages_answer(request, capsys, run):
    results = request.getfixturevalue(run)
    answer, shown = answer_section(results), " ".join(printed(results, capsys).split())
    assert all(sentence in shown for sentence in [answer.title, *answer.sentences])
    rows = tables(results)["channels"].iloc[:, [0, 1, -1]].to_numpy().flat
    assert re.sub("[()]", "", " ".join(rows)) in shown


def test_names_that_differ_in_the_middle_stay_distinct(capsys):
    results = made_up.results(made_up.TWINS, sizes=[250, 30, 0])
    page, terminal = text(results), printed(results, capsys)
    advice = re.search("Move .* from (.*?) to (.*?), for about", page[: page.index("See&")])
    assert made_up.TWINS[0] in advice[2] and made_up.TWINS[0] not in advice[1]
    assert "…" not in page + terminal
    first_column = "".join(line.split()[0] for line in terminal.splitlines() if line.strip())
    assert all(name in first_column for name in made_up.TWINS)


def test_the_totals_are_in_the_summary_and_the_baseline_is_one_figure(three, tmp_path):
    results = replace(three, funnel=replace(three.funnel, total=Estimate(280, 240, 320)))
    write_outputs(results, tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    total = {"incremental": 280, "low": 240, "high": 320, "value": 21_600, "evidence": "model"}
    assert summary["total"].items() >= total.items()
    assert summary["without_ads"] == {"conversions": 220, "low": 180, "high": 260}
    page = text(results)
    assert "Would happen without ads 44% 180 to 260" in page and "(baseline) 230" in page
    assert "aseline" not in page.partition("See the checks")[0]


def test_the_figures_of_the_pages_tables_are_in_the_files(mixed, tmp_path):
    write_outputs(mixed, tmp_path)
    figures, credit = (pd.read_csv(tmp_path / name) for name in ("figures.csv", "credit.csv"))
    assert not figures.duplicated(["table", "row", "column"]).any()
    assert set(figures["table"]) >= {"checks", "curves", "over_time", "transitions", "ad_types"}
    sources = {
        "channels": ["truth"],
        "returns": ["returns", "marginal_returns"],
        "budget": ["plan", "plan_total"],
        "lift_tests": ["lift_tests"],
    }
    for name, parts in sources.items():
        filed = [
            *figures["figure"][figures["table"].isin(parts)],
            *credit.select_dtypes("number").to_numpy().flat,
        ]
        filed += list(credit["spend"][:4].cumsum())
        forms = (words.count, words.money, words.price, words.decimal)
        known = {form(number) for number in filed if np.isfinite(number) for form in forms}
        # Percentages, and last touch's distance from an estimate, only compare two of the figures.
        cells = re.sub(
            r"\S+%|\([^(]* too \w+\)", "", " ".join(tables(mixed)[name].iloc[:, 1:].to_numpy().flat)
        )
        assert len(shown := set(NUMBER.findall(cells))) > 5 and shown - known == set(), name
