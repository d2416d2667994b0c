"""The one order and schema of an event log, so that row order never changes an answer."""

from typing import Any

import numpy as np
import pandas as pd

from attribution_dag.inputs.cells.labels import Labels

EVENTS = ["impression", "withheld", "click", "visit", "conversion"]
IMPRESSION, WITHHELD, CLICK, VISIT, CONVERSION = range(5)
COLUMNS = ["user_id", "timestamp", "event", "channel", "value", "region", "cost", "win_probability"]
ARRIVAL = 5  # A click or a visit, until it is known whether its channel is paid.

Log = dict[str, Any]
"""A log being prepared: Labels or arrays by column, without the optional ones that it lacks.

Beside COLUMNS it has `place`, `date_only`, perhaps `transaction_id`, and `extra`, which marks the
second event made from one row so that no row is counted twice. While it is screened, `copy`
marks each row that equals the one before.
"""


def take(log: Log, rows: np.ndarray) -> None:
    """Keep these rows. Working in place frees each old column before the next is copied."""
    for name in log:
        log[name] = log[name][rows]


def join(logs: list[Log]) -> Log:
    """Stack logs, emptying them."""
    if len(logs) == 1:
        return logs[0]
    sizes = [len(log["place"]) for log in logs]
    joined: Log = {}
    for name in dict.fromkeys(name for log in logs for name in log):
        parts = [log.pop(name, None) for log in logs]
        text = any(isinstance(part, Labels) for part in parts)
        parts = [
            part if part is not None else Labels.empty(size) if text else np.full(size, np.nan)
            for part, size in zip(parts, sizes, strict=True)
        ]
        joined[name] = Labels.join(parts) if text else np.concatenate(parts)
    return joined


def sort(log: Log) -> None:
    """Order the rows by every column. Labels must have sorted names."""
    users, times = log["user_id"], log["timestamp"]
    # User, coarse time and row number share one integer, which sorts many times faster than
    # several keys do. Only rows that tie on it need the full comparison.
    row_bits = len(times).bit_length()
    time_bits = 63 - row_bits - len(users.names).bit_length()
    key = times - times.min()
    key >>= max(0, int(key.max()).bit_length() - time_bits)
    key |= (users.codes.astype(np.int64) + 1) << time_bits
    key <<= row_bits
    key |= np.arange(len(key))
    key.sort()
    order = key & ((1 << row_bits) - 1)
    key >>= row_bits
    same = key[1:] == key[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    keys = [key[tied], *(column[rows] for column in _comparable(log)[1:])]
    order[tied] = rows[np.lexsort(keys[::-1])]
    del key, keys, users, times
    take(log, order)


def repeats(log: Log) -> np.ndarray:
    """Return the positions, in a sorted log, of rows equal to the one before."""
    times = log["timestamp"]
    found = np.flatnonzero(times[1:] == times[:-1]) + 1
    for column in _comparable(log):
        this, before = column[found], column[found - 1]
        found = found[(this == before) | ((this != this) & (before != before))]
    return found


def to_frame(log: Log) -> pd.DataFrame:
    """Return a sorted log as the validated table that every method reads."""
    size = len(log["place"])
    columns = {
        "user_id": log["user_id"].categorical(),
        "timestamp": log["timestamp"].view("datetime64[us]"),
        "event": pd.Categorical.from_codes(log["event"], EVENTS),
    }
    for name in COLUMNS[3:]:
        if name in ("channel", "region"):
            columns[name] = (log.get(name) or Labels.empty(size)).categorical()
        else:
            columns[name] = log[name] if name in log else np.full(size, np.nan)
    return validate(pd.DataFrame(columns, copy=False))


def validate(events: pd.DataFrame) -> pd.DataFrame:
    """Hold the table to its schema. Bad input is refused earlier, with its line."""
    import pandera.pandas as pa

    def within(low: float, high: float) -> pa.Column:
        check = pa.Check(lambda s: not ((s < low) | (s > high)).any(), ignore_na=False)
        return pa.Column(float, check, nullable=True)

    def text(nullable: bool) -> pa.Column:  # Given the type, pandera would copy every user's id.
        check = pa.Check(lambda s: isinstance(s.dtype, pd.CategoricalDtype), ignore_na=False)
        return pa.Column(checks=check, nullable=nullable)

    most = np.finfo(float).max
    schema = pa.DataFrameSchema(
        {
            "user_id": text(nullable=False),
            "timestamp": pa.Column("datetime64[us]"),
            "event": pa.Column(pa.Category(EVENTS)),
            "channel": text(nullable=True),
            "value": within(-most, most),
            "region": text(nullable=True),
            "cost": within(0, most),
            "win_probability": within(0, 1),
        },
        checks=[
            pa.Check(lambda t: len(t) > 0, name="has rows"),
            pa.Check(
                lambda t: not (t["channel"].isna() & (t["event"].cat.codes < VISIT)).any(),
                name="every ad has a channel",
            ),
        ],
        strict=True,
        ordered=True,
    )
    return schema.validate(events, inplace=True)


def _comparable(log: Log) -> list[np.ndarray]:
    columns = [log[name] for name in [*COLUMNS, "transaction_id"] if name in log]
    return [column.codes if isinstance(column, Labels) else column for column in columns]
