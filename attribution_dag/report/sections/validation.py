"""The tests of the estimator on this log, in words and as a table."""

import pandas as pd

from attribution_dag.answers.checks import Verdict
from attribution_dag.answers.results import Results
from attribution_dag.report.sections.wording import Wording
from attribution_dag.report.words import Cell, Rows, Table, count, named, percent, plural, ranged

TESTS = {
    "placebo_random": "Useless ad, served at random",
    "placebo_activity": "Useless ad, served to active users",
    "placebo_calendar": "Useless ad, sent before the busiest days",
    "placebo_interest": "Useless ad, served while users are interested",
    "placebo_loyalty": "Useless ad, served to loyal buyers",
    "placebo_shifted": "Useless copy of a channel, served later",
    "planted": "Ad with a planted effect",
    "holdout": "Holdout hidden",
    "lift_test": "Lift test hidden",
    "halves": "One half of the users against the other",
}
CONFIRM = "Act only on figures that a holdout or a lift test stands behind."


def placebos(verdict: Verdict, results: Results) -> Wording:
    title = "Ads that do nothing"
    if not (results.validation and verdict.tested):
        why = results.validation.skipped.get("placebos") if results.validation else results.untested
        return Wording(
            title, "The model was not tested with invented ads.", why or "No reason was recorded."
        )
    rows, seen = results.validation.placebos, verdict.evidence
    finding = (
        f"We added {plural(len(rows), 'invented channel')} that did nothing, and fitted again. "
    )
    failed = rows[~rows["passed"]]
    if verdict.passed:
        conversions = plural(results.summary["conversions"], "conversion")
        finding += (
            f"None was clearly taken to add or lose over 1% of conversions. "
            f"The furthest from zero got {count(seen['furthest'])} of the {conversions}."
        )
        more = "For the other tests, run “attribution-dag validate” on the same data."
        remedy = "Nothing to do." if results.validation.full else more
    else:
        worst = failed.loc[failed["found"].abs().idxmax()]
        finding += (
            f"{len(failed)} of them seemed to change conversions, one by "
            f"{count(worst['found'])} ({ranged(worst[['found', 'low', 'high']]).note})."
        )
        about = f"on {named(seen['channels'])}" if verdict.minor else "on any channel"
        remedy = f"The model can be wrong by as much {about}. {CONFIRM}"
    return Wording(title, finding, remedy, table=validation_table(rows))


def known_answers(verdict: Verdict, results: Results) -> Wording:
    assert results.validation
    rows, said = results.validation.others, []
    conversions, smallest = results.summary["conversions"], results.validation.smallest_detectable
    if len(planted := rows[rows["test"] == "planted"]):
        said.append(
            f"We planted effects of {_listed(planted['expected'])} conversions, and the model "
            f"found {_listed(planted['found'])}."
        )
        if not planted["passed"].all():
            said.append("That is further off than its ranges allow.")
        said.append(
            f"The smallest effect that this log detects four times in five is about "
            f"{plural(smallest, 'conversion')}, or {percent(smallest / conversions)} of all, for "
            "an ad served at random."
            if smallest
            else "None was clear of zero, so this log cannot be relied on to detect even those."
        )
    for tests, subject in (
        (["holdout", "lift_test"], "The experiments and the log without them"),
        (["halves"], "Two halves of the users"),
    ):
        if len(own := rows[rows["test"].isin(tests)]):
            apart = own.loc[~own["passed"], "channel"].unique()
            verb = "disagree" if len(apart) else "do not clearly disagree"
            said.append(
                f"{subject} {verb} on {named(apart if len(apart) else own['channel'].unique())}."
            )
    items = [(f"Not tested: {name}.", why) for name, why in results.validation.skipped.items()]
    remedy = "Nothing to do." if verdict.passed else "Confirm large decisions with a lift test."
    finding = " ".join(said) or "This log allows none of these tests."
    table = validation_table(rows) if len(rows) else None
    return Wording("Other questions with known answers", finding, remedy, items, table)


def validation_table(rows: pd.DataFrame) -> Table:
    body: Rows = [
        [
            Cell(TESTS[row["test"]], row["channel"]),
            count(row["expected"]),
            ranged(row[["found", "low", "high"]]),
            Cell("passed") if row["passed"] else Cell("failed", tone="harms"),
        ]
        for _, row in rows.iterrows()
    ]
    note = (
        "Conversions, with 95% ranges. A test passes if its range holds what was expected, or "
        "misses it by less than 1% of all conversions."
    )
    return Table("Each test", ["Test", "Expected", "Found", "Verdict"], body, note)


def _listed(figures: pd.Series) -> str:
    return " and ".join(map(count, figures))
