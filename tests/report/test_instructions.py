"""What is pasted from a test's instructions is read back as the same channel."""

import pandas as pd
import pytest

from attribution_dag import InputError, inputs
from attribution_dag.answers.experiments.proposals import Experiments, Proposal
from attribution_dag.configuration import combine, read_config
from attribution_dag.report import instructions
from attribution_dag.report.sections.experiments import experiments_section
from tests.report.made_up import AWKWARD

NAMES = [*AWKWARD, 'say "hi", C:\\new', "it's # 1", "می\u200cخواهم 🎉", "007"]
TEST = Proposal("ads", 0.2, 6, 0.25, 40, 90, "holdout", 140, 5000, 800, "money", "model")


def experiments(untestable=None, funnel=True, **changes):
    table = pd.DataFrame([TEST._replace(**changes)])
    return Experiments(table, untestable or {}, funnel, "2024-03-04T10:00:00Z")


def snippet(**changes):
    [found] = [step.snippet for step in instructions(experiments(**changes)) if step.snippet]
    return found


@pytest.mark.parametrize("name", NAMES)
def test_the_lift_test_is_valid_at_the_end_of_a_settings_file(tmp_path, name):
    file = tmp_path / "campaign.toml"
    file.write_text("[funnel]\nstates = [3]\n" + snippet(channel=name, design="split"), "utf-8")
    [test] = combine(read_config(file)).funnel.lift_tests
    assert (test.channel, test.lift, test.standard_error, test.share) == (name, 140, 50, 1)


def test_the_withheld_row_is_read_beside_the_log(tmp_path):
    log = pd.DataFrame({"user_id": "a", "timestamp": "2024-03-01 10:00", "channel": NAMES})
    log = pd.concat([log.assign(event="impression"), log[:1].assign(event="conversion")])
    log.to_csv(tmp_path / "log.csv", index=False)
    for number, name in enumerate(NAMES):
        (tmp_path / f"{number}.csv").write_text(snippet(channel=name), "utf-8")
    events = inputs.load(combine({"input": {"files": [str(tmp_path / "*.csv")]}})).events
    withheld, served = (
        set(events.loc[events["event"] == event, "channel"]) for event in ("withheld", "impression")
    )
    assert withheld == served == set(NAMES)


def test_a_split_weighs_the_smaller_group_up_and_says_when_no_funnel_could_take_it():
    def text(**changes):
        return " ".join(step.text for step in instructions(experiments(design="split", **changes)))

    assert "A - 4 * B, and its standard error is sqrt(A2 + 16 * B2)" in text()
    assert "Only the funnel" in text(funnel=False)
    assert "Only the funnel" not in text()


def test_a_channel_is_found_however_it_is_spelt_and_another_is_refused():
    assert instructions(experiments(), " ADS") == instructions(experiments())
    with pytest.raises(InputError, match="There is one for “ads”"):
        instructions(experiments(), "video")


def test_the_section_says_no_more_than_the_evidence_allows():
    known, unknown = (experiments_section(experiments(evidence=e)) for e in ("model", "unknown"))
    assert known.title == "Test “ads” next"
    assert "20% of users for 6 weeks" in known.sentences[0]
    assert "about 40" in known.sentences[1]
    assert unknown.sentences[1] == "It could cost up to 90 conversions."
    dear = experiments_section(experiments({"video": "too_noisy"}, costs=6000))
    assert dear.title == "No test is likely to repay its cost"
    assert dear.untestable[0].startswith("No test is feasible for “video”")
