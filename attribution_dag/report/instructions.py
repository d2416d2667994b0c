"""How to run a proposed test and hand its result back, with text to paste."""

import csv
import io
import json
from typing import NamedTuple

from attribution_dag.answers.experiments.proposals import Experiments, Proposal
from attribution_dag.answers.experiments.traffic import HOLDOUT
from attribution_dag.errors import InputError
from attribution_dag.estimate import ERRORS_TO_DETECT
from attribution_dag.inputs.cells.channels import spelling_key
from attribution_dag.report.words import named, percent, plural

ONLY_ITS_DAYS = "set input.start and input.end to the test's first and last day"


class Instruction(NamedTuple):
    """One thing to do. A `snippet` is to be pasted exactly as it is laid out."""

    text: str
    snippet: str = ""


def instructions(experiments: Experiments, channel: str | None = None) -> list[Instruction]:
    """Return the steps of a channel's test, by default of the first. None if there is no test."""
    tests = experiments.proposals
    if channel is not None:
        tests = [test for test in tests if spelling_key(test.channel) == spelling_key(channel)]
        if not tests:
            known = named(experiments.table["channel"], 30) or "no channel"
            raise InputError(f"No test is proposed for {channel!r}. There is one for {known}.")
    if not tests:
        return []
    return (_holdout if tests[0].design == HOLDOUT else _split)(tests[0], experiments)


def duration(test: Proposal) -> str:
    return plural(test.weeks, "week") if test.weeks > 0 else "as long as the path table covers"


def _holdout(test: Proposal, experiments: Experiments) -> list[Instruction]:
    rows = io.StringIO()
    csv.writer(rows, lineterminator="\n").writerows(
        [
            ["user_id", "timestamp", "event", "channel"],
            ["a_held_out_user", experiments.end, "withheld", test.channel],
        ]
    )
    return [
        Instruction(
            f"Draw {percent(test.holdout_share)} of user ids at random, new ids included, and show "
            f"them none of this channel's ads for {duration(test)}. Change nothing else for them, "
            "and do not spend their money on the others."
        ),
        Instruction(
            "Each time one of them would have had an ad, log a withheld row in its place:",
            rows.getvalue().rstrip("\n"),
        ),
        Instruction(
            f"When it is over, {ONLY_ITS_DAYS}, and run again. The channel's ipw row in credit.csv "
            "is the test's own result: it found a lift if incremental_low is above zero. "
            "Do not enter it as a lift test too, which would count it twice."
        ),
    ]


def _split(test: Proposal, experiments: Experiments) -> list[Instruction]:
    ratio = (1 - test.holdout_share) / test.holdout_share
    b, b2 = ("B", "B2") if ratio == 1 else (f"{ratio:.4g} * B", f"{ratio**2:.4g} * B2")
    enter = f"Add the result to your settings file, {ONLY_ITS_DAYS}, and run again:"
    if not experiments.funnel:
        enter = (
            f"Only the funnel takes a lift test. With an event log that it can fit, a{enter[1:]}"
        )
    entry = [
        "[[funnel.lift_tests]]",
        f"channel = {_toml_text(test.channel)}",
        f"lift = {test.detectable_conversions:.1f}  # An example: put yours.",
        f"standard_error = {test.detectable_conversions / ERRORS_TO_DETECT:.1f}  # The same.",
    ]
    return [
        Instruction(
            f"Switch this channel off for a random {percent(test.holdout_share)} of your whole "
            f"audience, for {duration(test)}. Split by user if the platform can, or else by many "
            "small areas, such as postcodes, matched on past sales. A few large regions would "
            "detect less than is stated here."
        ),
        Instruction(
            "Count all conversions on those days, however they came: A where the channel was on, "
            "and B where it was off. A2 and B2 are the sums of the squares of each buyer's count, "
            f"which are A and B if nobody bought twice. The lift is A - {b}, and its standard "
            f"error is sqrt(A2 + {b2}). The test found a lift if that is over 1.96 standard errors."
        ),
        Instruction(enter, "\n".join(entry)),
    ]


def _toml_text(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in quoted)
