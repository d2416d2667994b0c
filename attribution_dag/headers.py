"""Tells a run's newer files from a user's own of the same name, which an older folder may hold."""

from pathlib import Path

HEADERS = {
    "experiments.csv": b"channel,holdout_share,weeks,detectable_lift,conversions_forgone",
    "figures.csv": b"table,row,column,figure",
    "validation.csv": b"test,channel,expected,found,low,high,passed",
}
"""A run's extra files, and how each begins. Every file that a later release adds belongs here."""


def has_header(file: Path) -> bool:
    """Say whether this is a file that begins as ours of its name do."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(len(HEADERS[file.name])) == HEADERS[file.name]
