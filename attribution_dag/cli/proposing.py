"""`experiment`: say which test to run next, from the campaign's last run."""

import re
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from attribution_dag.cli.terminal import console, printable
from attribution_dag.report import instructions, write_csv
from attribution_dag.report.sections.experiments import experiments_section
from resources import history
from resources.campaigns import describe, remembered
from resources.outputs import experiment_outputs

# A name must stay as it is in a snippet, but for what would steer the terminal.
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def propose_tests(
    config: Path | None, flags: dict[str, Any], out: Path | None, channel: str | None
) -> None:
    campaign = describe(config, flags)
    name, experiments = history.last_experiments(campaign.name if config or flags else None)
    steps = instructions(experiments, channel)
    if not config:
        known = {each.name: each for each in remembered()}
        campaign = known.get(name) or describe(None, {"campaign": name})
    outputs = experiment_outputs(out or Path(campaign.settings().out or "out"))
    [file] = outputs.names
    outputs.publish(lambda draft: write_csv(experiments.table, draft / file))

    section, screen = experiments_section(experiments), console()
    screen.print(printable(section.title), style="bold")
    screen.print(printable(" ".join(section.sentences)))
    if section.table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for place, column in enumerate(section.table.columns):
            label = place < section.table.labels
            table.add_column(column, justify="left" if label else "right", overflow="fold")
        for row in section.table.rows:
            table.add_row(*(printable(str(cell)) for cell in row))
        screen.print(table)
        screen.print(section.table.note, style="dim")
    for sentence in section.untestable:
        screen.print(printable(sentence))
    if steps:
        tested = printable(channel or experiments.proposals[0].channel)
        screen.print(f"\nHow to test “{tested}”", style="bold")
    for number, step in enumerate(steps, 1):
        screen.print(f"{number}. {step.text}")
        if step.snippet:
            screen.print(f"\n{CONTROL.sub(' ', step.snippet)}\n")
    screen.print(f"From the last run of {name}: {outputs.folder / file}", style="bold")
