"""Checks on the whole log. Whatever they set aside is counted, with its reason."""

import datetime
import math
from collections import Counter

import numpy as np
import pandas as pd

from attribution_dag.errors import InputError
from attribution_dag.inputs import limits
from attribution_dag.inputs.canonical import CLICK, CONVERSION, IMPRESSION, Log, repeats, take
from attribution_dag.inputs.cells.labels import Labels
from attribution_dag.inputs.cells.times import DAY, EARLIEST, LATEST, day_of, to_utc
from attribution_dag.inputs.quality import listed, share_of
from attribution_dag.inputs.tables import Reading

NO_ID = r"NULL|\\N|\(not set\)|undefined|#N/A|0{8}(-0{4}){3}-0{12}"
PERHAPS_NO_ID = r"(?i:null|none|nan?|n/a|unknown|anonymous|guest|-1?|0)"


def table_counts(log: Log, chosen: np.ndarray, reading: Reading) -> Counter[str]:
    """Count the chosen rows by the table that they came from."""
    counts: Counter[str] = Counter()
    by_source = np.bincount(log["place"][chosen & ~log["extra"]] >> 32)
    for source, rows in zip(reading.sources, by_source, strict=False):
        counts[source.table] += int(rows)
    return counts


def from_table(log: Log, table: str, reading: Reading) -> np.ndarray:
    return np.array([source.table == table for source in reading.sources])[log["place"] >> 32]


def set_aside(log: Log, chosen: np.ndarray, reason: str, reading: Reading) -> str:
    """Drop and count rows. Return a sentence on the conversions among them, for reconciling."""
    if not chosen.any():
        return ""
    if chosen.all():
        raise InputError(
            f"No rows are left after setting aside {reason}. Check the columns and the settings."
        )
    for table, rows in table_counts(log, chosen, reading).items():
        reading.ledger.set_aside(table, reason, rows)
    lost = chosen & (log["event"] == CONVERSION)
    worth = math.fsum(np.nan_to_num(log["value"][lost])) if "value" in log else 0
    take(log, ~chosen)
    if not lost.any():
        return ""
    return f" Conversions left out: {lost.sum():,}" + (f", worth {worth:,.2f}." if worth else ".")


def keep_period(log: Log, reading: Reading) -> None:
    """Apply `start`, `end` and `window_days`, and deal with dates far from all the others."""
    settings = reading.settings

    def midnight(day: str, later: int = 0) -> int:
        days = (datetime.date.fromisoformat(day) - datetime.date(1970, 1, 1)).days + later
        micros = np.array([days * DAY]).clip(EARLIEST, LATEST)
        return int(to_utc(micros, settings.timezone or "UTC")[0])

    if settings.start:
        set_aside(
            log, log["timestamp"] < midnight(settings.start), "rows before input.start", reading
        )
    if settings.end:
        set_aside(
            log, log["timestamp"] >= midnight(settings.end, 1), "rows after input.end", reading
        )
    _stray_dates(log, reading)
    if settings.window_days:
        old = log["timestamp"] < log["timestamp"].max() - round(settings.window_days * DAY)
        set_aside(log, old, "rows before the rolling window", reading)


def _stray_dates(log: Log, reading: Reading) -> None:
    times = log["timestamp"]
    if np.ptp(times) < 365 * DAY:
        return
    middle = np.quantile(times, 0.5, method="higher")
    stray = np.abs(times - middle) > limits.YEARS_FROM_MIDDLE * 366 * DAY
    if reading.settings.window_days:  # The window will drop old rows, however many.
        stray &= times > middle
    remedy = "Correct the dates, or choose the period with input.start and input.end."
    if stray.any():
        converts = stray & (log["event"] == CONVERSION)
        first = np.flatnonzero(converts if converts.any() else stray)[0]
        found = (
            f"{reading.where(int(log['place'][first]))} is dated {day_of(times[first])}, more than "
            f"the limit of {limits.YEARS_FROM_MIDDLE} years from the middle of the log, "
            f"{day_of(middle)}. Rows that far out: {stray.sum():,}."
        )
        if converts.any() or stray.sum() > max(1, len(times) / 100):
            raise InputError(f"{found} {remedy}")
        set_aside(log, stray, "stray dates", reading)
        reading.ledger.warn("stray dates", f"{found} They were set aside.", remedy)
    days = np.flatnonzero(np.bincount(log["timestamp"] // DAY - times.min() // DAY))
    if len(days) > 1 and np.diff(days).max() > 365 and not reading.settings.window_days:
        gap = np.diff(days).argmax()
        before, after = (day_of(times.min() + day * DAY) for day in days[gap : gap + 2])
        reading.ledger.warn("gap", f"The log has no rows between {before} and {after}.", remedy)


def drop_overlaps(log: Log, reading: Reading) -> None:
    """Count once what two exports both hold. Other equal rows may be real, and are kept."""
    repeated = repeats(log)
    log["copy"] = np.zeros(len(log["place"]), bool)  # Until `weigh_duplicates`.
    log["copy"][repeated] = True
    if not len(repeated):
        return
    source, times = log["place"] >> 32, log["timestamp"]
    original = np.arange(len(source))
    original[repeated] = 0
    original = source[np.maximum.accumulate(original)[repeated]]
    copies = pd.DataFrame({"row": repeated, "original": original, "source": source[repeated]})
    overlap = np.zeros(len(source), bool)
    for later, copied in copies[original != source[repeated]].groupby("source"):
        own = np.sort(times[source == later])
        for _, rows in copied.groupby("original")["row"]:
            # In the period that two exports share, nearly every row is a copy.
            first, last = times[rows].min(), times[rows].max()
            shared = own.searchsorted(last, "right") - own.searchsorted(first)
            overlap[rows] = len(rows) >= max(3, 0.9 * shared)
    if rows := int(overlap.sum()):
        lost = set_aside(log, overlap, "duplicates from overlapping files", reading)
        reading.ledger.note(
            "overlap",
            f"Some files cover the same period. Events counted once, not twice: {rows:,}.{lost}",
            "Export each period once.",
        )


def weigh_duplicates(log: Log, reading: Reading) -> None:
    """Say what the equal rows that are left would do to the answer, if they were errors."""
    copy, date_only = log.pop("copy"), log.pop("date_only")
    if not copy.any():
        return
    converts, shares, effects = log["event"] == CONVERSION, [0.0], []
    if sales := np.count_nonzero(copy & converts):
        shares.append(sales / converts.sum())
        effect = f"they make up {share_of(shares[-1])} of the conversions"
        if "value" in log and (value := np.abs(np.nan_to_num(log["value"][converts]))).any():
            shares.append(value @ copy[converts] / value.sum())
            effect += f" and {share_of(shares[-1])} of the revenue"
        effects.append(effect + ", and inflate the channels' results with them")
    ads = np.isin(log["event"], (IMPRESSION, CLICK))
    copies, timed, rows = (
        log["channel"][ads & chosen].counts() for chosen in (copy, copy & ~date_only, True)
    )
    if copies.any():
        # Bare dates make two real ads of one day equal. One copy in a tiny channel is no alarm.
        doubt = timed / np.maximum(rows, 100)
        worst = np.argmax(doubt if doubt.any() else copies)
        name = listed([log["channel"].names[worst].as_py()])
        shares.append(doubt[worst])
        effects.append(
            f"they make up {share_of(copies[worst] / rows[worst])} of the ads of {name}, and "
            "inflate any cost on its rows and its credit under the rules that count touches"
        )
    effect = "; ".join(effects) or "they change little, being neither ads nor conversions"
    reading.ledger.doubt(
        "duplicates",
        max(shares),
        f"Events that are exact duplicates of another: {copy.sum():,}, of which conversions: "
        f"{sales:,}. They may be real, so all were kept. If they are errors, {effect}.",
        "Remove those that are errors. A transaction_id column tells real orders apart.",
    )


def drop_missing_ids(log: Log, reading: Reading) -> None:
    """Rows of unknown users belong to no journey, and must not form one together."""
    users = log["user_id"]
    counts = users.counts()
    # "0" or "NA" can be someone's id, unless it is far busier than everyone else.
    suspects = np.flatnonzero(users.matching(f"{NO_ID}|{PERHAPS_NO_ID}"))
    busiest = np.delete(counts, suspects).max(initial=1)
    absent = np.zeros(len(counts), bool)
    names = Labels(suspects, users.names.take(suspects))
    usual = np.where(names.matching("0|-1"), max(100, 10 * busiest), 3 * busiest)
    absent[suspects] = names.matching(NO_ID) | (counts[suspects] > usual)
    missing = users.spread(absent, True)
    if missing.any():
        share = f"{missing.sum():,} ({missing.mean():.1%})"
        lost = set_aside(log, missing, "rows without a user id", reading)
        reading.ledger.warn(
            "missing ids",
            f"Events without a user id, which belong to no journey: {share}.{lost}",
            "Fill in the ids, or choose a fuller column with --map user_id=COLUMN.",
        )


def drop_repeated_orders(log: Log, reading: Reading) -> None:
    """Count a user's transaction id once, as Google Analytics does."""
    ids = log.pop("transaction_id", None)
    if ids is None or not reading.settings.deduplicate:
        return
    known = ids.spread(~ids.matching(f"{NO_ID}|{PERHAPS_NO_ID}|<Other>"), False)
    rows = np.flatnonzero(known & (log["event"] == CONVERSION))
    orders = pd.DataFrame({"user": log["user_id"].codes[rows], "id": ids.codes[rows]}, index=rows)
    orders["time"], orders["place"] = log["timestamp"][rows], log["place"][rows]
    orders = orders[~orders.duplicated("place", keep=False)]  # One row that counts several.
    orders = orders[orders.duplicated(["user", "id"], keep=False)]
    if orders.empty:
        return
    lines = np.zeros(len(known), bool)
    if "value" in log:  # Different amounts at one instant are the lines of one order.
        by_order = orders.assign(value=log["value"][orders.index]).groupby(["user", "id", "time"])
        itemised = by_order["value"].transform("nunique") > 1
        log["value"][orders.index[itemised]] = by_order["value"].transform("sum")[itemised]
        lines[orders.index[itemised & (by_order.cumcount() > 0)]] = True
    repeated = np.zeros(len(known), bool)
    repeated[orders.index[orders.duplicated(["user", "id"])]] = True
    for table, count in table_counts(log, lines, reading).items():
        reading.ledger.use(table, "further lines of an order, added to its value", count)
    take(log, ~lines)
    if lost := set_aside(log, repeated[~lines], "repeated transaction ids", reading):
        reading.ledger.note(
            "repeated transactions",
            f"A transaction id that a user repeats was counted once.{lost}",
            "To count every one, set input.deduplicate to false.",
        )


def reconcile_tables(log: Log, reading: Reading) -> None:
    """Check a separate conversions table against the touches."""
    apart, users = from_table(log, "conversions", reading), log["user_id"]
    buyers, touched = users[apart].counts() > 0, users[~apart].counts() > 0
    if strangers := int((buyers & ~touched).sum()):
        found = (
            f"{strangers:,} of the {buyers.sum():,} users in the conversions table have no row "
            "among the touches."
        )
        remedy = "Check that both tables use the same kind of id, with any leading zeros."
        if strangers == buyers.sum() >= 10:
            examples = listed(users.names.filter(buyers & ~touched)[:3])
            raise InputError(f"{found} Among them are {examples}. {remedy}")
        say = reading.ledger.warn if 2 * strangers > buyers.sum() else reading.ledger.note
        effect = "No channel gets credit for them, which is too little if their ids fail to match."
        say("untouched conversions", f"{found} {effect}", remedy)
    inline = ~apart & (log["event"] == CONVERSION)
    if inline.any():
        own, other = (
            pd.MultiIndex.from_arrays([users.codes[rows], log["timestamp"][rows]])
            for rows in (inline, apart)
        )
        twice = np.zeros(len(apart), bool)
        twice[inline] = own.isin(other)
        set_aside(log, twice, "conversions that the conversions table holds too", reading)
        if further := int(inline.sum() - twice.sum()):
            reading.ledger.warn(
                "two sources of conversions",
                f"Conversions in the log, counted on top of the conversions table: {further:,}.",
                'If they are the same sales, set their event to "ignore" under [input.events].',
            )


def drop_bots(log: Log, reading: Reading) -> None:
    """Set aside the touches of users too busy to be people. Their conversions still count."""
    users, most = log["user_id"], reading.settings.max_user_events
    counts = users.counts()
    bots = counts > most
    remedy = "Check that the id column names one person; if so, raise input.max_user_events."
    if bots.any():
        # Findings reach the report and the tracker, so only a refusal names users.
        found = f"Users with more than {most:,} events: {bots.sum():,}."
        converts = log["event"] == CONVERSION
        if 2 * bots.sum() > np.count_nonzero(counts) or users[converts].counts().max() > most:
            raise InputError(f"{found} They are {listed(users.names.filter(bots))}. {remedy}")
        set_aside(log, users.spread(bots, False) & ~converts, "touches of bot-like users", reading)
        message = f"{found} Their touches were set aside, and their conversions kept."
        reading.ledger.warn("bots", message, remedy)
    busy = ~bots & (counts > max(1000, 100 * np.median(counts[counts > 0])))
    if busy.any():
        share = counts[busy].sum() / counts[~bots].sum()
        reading.ledger.doubt(
            "bots",
            share,
            "Bot-like users with over 100 times the usual number of events were kept: "
            f"{busy.sum():,}. They have {share_of(share)} of the events, and may distort the "
            "channels that they touch.",
            "To set their touches aside, lower input.max_user_events.",
        )


def keep_first_conversions(log: Log, reading: Reading) -> None:
    rows = np.flatnonzero(log["event"] == CONVERSION)
    later = np.zeros(len(log["event"]), bool)
    later[rows[1:]] = np.diff(log["user_id"].codes[rows]) == 0
    if lost := set_aside(log, later, "repeat conversions, under the paper preset", reading):
        reading.ledger.note(
            "first conversions",
            f"The paper preset keeps each user's first conversion only.{lost}",
            "Run without the preset to count them all.",
        )
