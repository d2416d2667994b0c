"""What the page says of one check."""

from dataclasses import dataclass, field

from attribution_dag.report.plots import Plot
from attribution_dag.report.words import Table


@dataclass(frozen=True)
class Wording:
    """What is said of a verdict. `items` are further findings, each with its remedy."""

    title: str
    finding: str
    remedy: str
    items: list[tuple[str, str]] = field(default_factory=list)
    table: Table | None = None
    plot: Plot | None = None
