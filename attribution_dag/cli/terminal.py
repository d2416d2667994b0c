"""A run as seen from a terminal: progress on standard error, the answer on standard output."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table

from resources.display import Display

if TYPE_CHECKING:
    from attribution_dag.answers.results import Results
    from attribution_dag.report.sections.answer import Row

MOST_CHANNELS = 20


def console(stderr: bool = False) -> Console:
    """Return a console that prints users' text as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Terminal(Display):
    """Shows a bar for the asset under way, and a line for each that is done."""

    def __init__(self) -> None:
        self.errors = console(stderr=True)
        self.bar = Progress(
            "{task.description:<18}",
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=self.errors,
            transient=True,
            refresh_per_second=4,
            disable=not self.errors.is_terminal,
        )
        self.published: tuple[Results, Path] | None = None
        self.model = ""

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def begin(self, asset: str) -> None:
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self.task = self.bar.add_task(asset, total=None)

    def progress(self, done: int, total: int) -> None:
        self.bar.update(self.task, completed=done, total=total)

    def end(self, asset: str, facts: Mapping[str, Any]) -> None:
        if "seconds" in facts:
            took = "unchanged" if facts.get("reused") else f"{facts['seconds']:.1f} s"
            self.errors.print(f"{asset:<18} {took}", style="dim")
        if "decision" in facts:
            self.model = f"Model version {facts['version']}. {facts['decision']}"

    def warn(self, message: str) -> None:
        self.errors.print(printable(message), style="yellow")

    def publish(self, results: Results, out: Path) -> None:
        self.published = results, out

    def conclude(self, with_tests: bool = False) -> None:
        """Print the warnings, what was skipped, the answer and where the report is."""
        assert self.published
        (results, out), screen = self.published, console()
        summary = results.summary
        for finding in results.quality.findings:
            if finding.level == "warning":
                self.warn(f"Warning: {finding.message} {finding.remedy}")
        for reason in dict.fromkeys(summary["skipped"].values()):
            methods = [method for method, why in summary["skipped"].items() if why == reason]
            self.warn(f"Skipped {', '.join(methods)}: {reason}")
        unit = "users" if summary["start"] else "journeys"
        screen.print(f"\n{summary['conversions']:,} conversions from {summary['users']:,} {unit}")
        _print_answer(screen, results)
        if with_tests:
            _print_tests(screen, results)
        if self.model:
            screen.print(printable(self.model))
        screen.print(f"Report: {out / 'report.html'}", style="bold")


def printable(text: str) -> str:
    """Keep a name from moving the cursor or recolouring the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _print_answer(screen: Console, results: Results) -> None:
    """Print the page's first screen, in its words and its order."""
    from attribution_dag.report.sections.answer import answer_section
    from attribution_dag.report.sections.lift_tests import lift_tests_section

    answer = answer_section(results)
    screen.print(printable(f"{answer.title}."), style="bold")
    screen.print(printable(" ".join([*answer.sentences, *(answer.notice or ())])))
    if answer.rows:
        screen.print(_table(answer.rows), soft_wrap=False)
    if tests := lift_tests_section(results):
        screen.print(printable(f"{tests.title}. {tests.finding}"))


def _print_tests(screen: Console, results: Results) -> None:
    """Print what the page says of the tests on this log."""
    from attribution_dag.report import checks
    from attribution_dag.report.page import one_line
    from attribution_dag.report.sections.validation import validation_table

    if not results.validation:
        screen.print(printable(f"Nothing could be tested. {results.untested}"), style="bold")
        return
    shown = validation_table(results.validation.table)
    table = Table(*shown.columns, box=box.SIMPLE_HEAD)
    for row in shown.rows:
        table.add_row(*(printable(one_line(cell)) for cell in row))
    screen.print(table, soft_wrap=False)
    for check in checks(results):
        if check.name in ("placebos", "validation"):
            notes = [" ".join(item) for item in check.items]
            said = [f"{check.title}: {check.verdict}.", check.finding, *notes, check.remedy]
            screen.print(printable(" ".join(said)))


def _table(rows: list[Row]) -> Table:
    measure, table = next(iter(rows[0].cells)), Table(box=box.SIMPLE_HEAD)
    for heading in (
        "Channel",
        measure,
        "Share" if measure == "Credit" else "95% range",
        "Evidence",
    ):
        figures = heading not in ("Channel", "Evidence")
        table.add_column(heading, justify="right" if figures else "left", overflow="fold")
    for row in rows[:MOST_CHANNELS]:
        cell = row.cells[measure]
        table.add_row(printable(row.channel), cell.text, cell.note, row.evidence)
    if len(rows) > MOST_CHANNELS:
        table.add_row(f"and {len(rows) - MOST_CHANNELS:,} more")
    return table
