"""Numbers and names as a reader wants them, and the plain tables that hold them."""

import math
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from attribution_dag.methods import METHODS

NOTHING = "–"
NO_EFFECT = "little or no effect"
TABLE_WIDTHS = range(320, 1121, 100)

Format = Callable[[float], str]


@dataclass(frozen=True)
class Cell:
    """A figure with a smaller line beneath it. `tone` is a class of the style sheet."""

    text: str
    note: str = ""
    tone: str = ""


Rows = list[list[str | Cell]]


@dataclass(frozen=True)
class Table:
    """Text ready to print. The first `labels` columns are words, and the rest are figures."""

    title: str
    columns: list[str]
    rows: Rows
    note: str = ""
    labels: int = 1

    @property
    def width(self) -> int:
        """The first of `TABLE_WIDTHS`, in pixels, that should hold the columns side by side."""

        def letters(cell: str | Cell) -> float:
            return len(cell) if isinstance(cell, str) else max(len(cell.text), 0.8 * len(cell.note))

        needed = 120.0 * self.labels  # Labels wrap, and so do headings. Figures do not.
        for heading, *cells in list(zip(self.columns, *self.rows, strict=True))[self.labels :]:
            word = max(map(len, str(heading).split()), default=0)
            needed += 14 + 8.5 * max(0.9 * word, *map(letters, cells), 1)
        return next((width for width in TABLE_WIDTHS if width >= needed), TABLE_WIDTHS[-1])


def decimal(number: float, places: int = 2) -> str:
    if pd.isna(number):
        return NOTHING
    return f"{number:z,.{places}f}".replace("-", "−")


def count(number: float) -> str:
    """Whole, unless it is small enough for a tenth to matter."""
    return decimal(number, 1 if abs(number) < 9.95 else 0).removesuffix(".0")


def figure(number: float) -> str:
    """Three significant digits of a small number."""
    if pd.isna(number) or abs(number) >= 99.5 or number == 0:
        return decimal(number, 0)
    return decimal(number, min(2 - math.floor(math.log10(abs(number))), 5))


def money(number: float) -> str:
    """An amount in the log's own currency, which it does not name."""
    for size, suffix in ((1e9, "bn"), (1e6, "M")):
        if abs(number) >= size:
            return figure(number / size) + suffix
    return decimal(number, 2 if 0 < abs(number) < 9.995 else 0)


def price(number: float) -> str:
    return decimal(number) if number < 99.995 else money(number)


def percent(share: float) -> str:
    if pd.isna(share):
        return NOTHING
    size = abs(share)
    places = 2 if size < 0.001 or 0.999 < size < 1 else 1 if size < 0.1 or 0.99 < size < 1 else 0
    text = decimal(100 * share, places)
    return (text.rstrip("0").rstrip(".") if places else text) + "%"


def signed(number: float, form: Format = count) -> str:
    text = form(number)
    return "+" + text if number > 0 and text != form(0) else text


def more_or_fewer(difference: float) -> str:
    if abs(difference) < 1:
        return "much the same"
    return f"{count(abs(difference))} {'more' if difference > 0 else 'fewer'}"


def span(low: float, high: float, form: Format = count) -> str:
    return "" if pd.isna(low) or pd.isna(high) else f"{form(low)} to {form(high)}"


def ranged(estimate: Iterable[float], form: Format = count, tone: str = "") -> Cell:
    mean, low, high = estimate
    return Cell(form(mean), span(low, high, form), tone)


def day(timestamp: str) -> str:
    date = pd.Timestamp(timestamp)
    return f"{date.day} {date.month_name()[:3]} {date.year}"


def method_name(method: str) -> str:
    return METHODS[method].label if method in METHODS else method


def wrapped(name: str, room: int) -> list[str]:
    """Break a name into lines of this many letters. Any cut could make two names look alike."""
    lines, used = [""], 0.0
    for letter in name:
        wide = unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%"
        size = 2 if wide else 1.4 if letter.isupper() else 1
        if used + size > room:
            lines, used = [*lines, ""], 0
        lines[-1], used = lines[-1] + letter, used + size
    return lines


def named(channels: Iterable[str], most: int = 3) -> str:
    """Quote a few channels in full for a sentence, and count the rest. Long names mean fewer."""
    names = [f"“{name}”" for name in channels]
    shown = len(names) if len(names) <= most else most - 1
    while shown > 1 and len("".join(names[:shown])) > 35 * most:
        shown -= 1
    if rest := len(names) - shown:
        names[shown:] = [plural(rest, "other channel")]
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if count(number) == '1' else 's'}"
