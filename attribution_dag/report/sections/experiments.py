"""The test to run next, the others in their order, and the channels that cannot be tested."""

from dataclasses import dataclass

from attribution_dag.answers.evidence import EXPERIMENT, MODEL
from attribution_dag.answers.experiments.proposals import (
    FEW_CONVERSIONS,
    HORIZON_TABLES,
    MONEY,
    SHORT_LOG,
    TOO_NOISY,
    Experiments,
    Proposal,
)
from attribution_dag.answers.experiments.traffic import HOLDOUT, WEEKS
from attribution_dag.report.instructions import Instruction, duration, instructions
from attribution_dag.report.words import (
    NOTHING,
    Rows,
    Table,
    count,
    money,
    named,
    percent,
    plural,
)

OBSTACLES = {
    SHORT_LOG: f"it takes a log of {WEEKS[0]} weeks to size one",
    FEW_CONVERSIONS: "too few conversions follow the ads",
    TOO_NOISY: "chance would hide even an effect of half the conversions that follow the ads",
}


@dataclass(frozen=True)
class ExperimentsSection:
    """`sentences` and `steps` are of the first test. `untestable` has a sentence for each cause."""

    title: str
    sentences: list[str]
    steps: list[Instruction]
    table: Table | None
    untestable: list[str]


def experiments_section(experiments: Experiments) -> ExperimentsSection:
    untestable = [
        f"No test is feasible for {named(channels, 6)}: {why}."
        for obstacle, why in OBSTACLES.items()
        if (channels := [name for name, own in experiments.untestable.items() if own == obstacle])
    ]
    if not (tests := experiments.proposals):
        sentences = untestable or ["The data has no ads to hold out."]
        return ExperimentsSection("No test can be proposed from this data", sentences, [], None, [])
    first, name = tests[0], named([tests[0].channel])
    title, sentences = f"Test {name} next", [_design(first), _cost(first), _worth(first)]
    if not first.pays:
        title = "No test is likely to repay its cost"
        sentences = [
            f"No result is likely to change enough of the spend. The nearest is a test of {name}.",
            *sentences[:2],
        ]
    steps = instructions(experiments)
    return ExperimentsSection(title, sentences, steps, _table(tests), untestable)


def _design(test: Proposal) -> str:
    share, lift = percent(test.holdout_share), percent(test.detectable_lift)
    if test.design == HOLDOUT:
        action, among = f"Withhold its ads from {share} of users", "among the users it reaches"
    else:
        action, among = f"Switch it off for {share} of the audience", "in all conversions"
    return (
        f"{action} for {duration(test)}. "
        f"Four times in five, that would detect a lift of {lift} {among}."
    )


def _cost(test: Proposal) -> str:
    likely, most = test.conversions_forgone, test.conversions_forgone_high
    if test.evidence in (EXPERIMENT, MODEL):
        return f"It would cost about {plural(likely, 'conversion')}, and perhaps {count(most)}."
    return f"It could cost up to {plural(most, 'conversion')}."


def _worth(test: Proposal) -> str:
    period = "a year" if test.weeks > 0 else f"{HORIZON_TABLES} such periods"
    gain = f"{money(test.settles)} in your currency over {period}"
    if test.unit != MONEY:
        return (
            "The channel has no spend, so it is ranked by the conversions in doubt. "
            "Give --spend to rank by money."
        )
    if test.evidence in (EXPERIMENT, MODEL):
        return f"Acting on the result is worth about {gain}."
    return (
        "This data does not tell what the channel adds. As a rough guide, acting on the result "
        f"is worth {gain}."
    )


def _table(tests: list[Proposal]) -> Table:
    rows: Rows = [
        [
            test.channel,
            test.design,
            percent(test.holdout_share),
            count(test.weeks),
            percent(test.detectable_lift),
            count(test.conversions_forgone_high),
            _net_worth(test),
        ]
        for test in tests
    ]
    columns = ["Channel", "Test", "Held out", "Weeks", "Detects", "Costs up to", "Net worth"]
    note = (
        "A holdout detects a lift among the users that the channel reaches, and a split a lift in "
        "all conversions. Costs are in conversions. Net worth is the gain from acting on the "
        "result, less the test's cost, and is left out where the test would not pay."
    )
    return Table("Each channel's best test", columns, rows, note, labels=2)


def _net_worth(test: Proposal) -> str:
    if not test.pays:
        return NOTHING
    net = test.settles - test.costs
    return money(net) if test.unit == MONEY else plural(net, "conversion")
