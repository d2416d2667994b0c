"""The account of every row that was read, and of what the user should know about the data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

USED, SET_ASIDE = "used", "set aside"
MATERIAL = 0.02  # A doubt about this share of a figure may move the answer.


@dataclass(frozen=True)
class Finding:
    """Something seen in the data. A "warning" may move the answer; a "note" shows a choice."""

    kind: str
    level: str
    message: str
    remedy: str


@dataclass(frozen=True)
class Quality:
    """`rows` has the columns table, outcome ("used" or "set aside"), reason and rows.

    Every row that was read is counted in it exactly once.
    """

    rows: pd.DataFrame
    findings: list[Finding]

    @property
    def read(self) -> int:
        return int(self.rows["rows"].sum())

    @property
    def used(self) -> int:
        return int(self.rows.loc[self.rows["outcome"] == USED, "rows"].sum())

    @property
    def set_aside(self) -> int:
        return self.read - self.used


class Ledger:
    """Collects the account while tables are read."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, str]] = Counter()
        self.findings: list[Finding] = []

    def use(self, table: str, reason: str, rows: int) -> None:
        self.counts[table, USED, reason] += int(rows)

    def set_aside(self, table: str, reason: str, rows: int) -> None:
        self.counts[table, SET_ASIDE, reason] += int(rows)

    def note(self, kind: str, message: str, remedy: str) -> None:
        self.findings.append(Finding(kind, "note", message, remedy))

    def warn(self, kind: str, message: str, remedy: str) -> None:
        self.findings.append(Finding(kind, "warning", message, remedy))

    def doubt(self, kind: str, share: float, message: str, remedy: str) -> None:
        """Record a doubt about this share of some figure: a warning if large, or else a note."""
        (self.warn if share >= MATERIAL else self.note)(kind, message, remedy)

    def quality(self) -> Quality:
        """Return the account: used rows before those set aside, warnings before notes."""
        counted = [(*key, rows) for key, rows in self.counts.items() if rows]
        counted.sort(key=lambda row: (row[0] == "spend", row[0] == "conversions", row[1] != USED))
        findings = sorted(dict.fromkeys(self.findings), key=lambda found: found.level == "note")
        rows = pd.DataFrame(counted, columns=["table", "outcome", "reason", "rows"])
        return Quality(rows, findings)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names for a message, and count the rest."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def share_of(share: float) -> str:
    """Write a share for a message, without rounding it to none or all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if 0.1 <= share <= 0.99 or share in (0, 1) else f"{share:.1%}"
