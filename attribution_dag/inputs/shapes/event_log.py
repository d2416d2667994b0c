"""Rows of an event, touch or conversion table, read as events."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attribution_dag.inputs import limits
from attribution_dag.inputs.canonical import ARRIVAL, CONVERSION, EVENTS, VISIT, Log, take
from attribution_dag.inputs.cells.amounts import read_amounts, read_flags, refuse_mixed_currencies
from attribution_dag.inputs.cells.channels import read_channels
from attribution_dag.inputs.cells.labels import Labels, read_labels, read_user_ids
from attribution_dag.inputs.cells.times import NO_TIME, UNREADABLE, Times, read_times
from attribution_dag.inputs.roles import plain
from attribution_dag.inputs.tables import Rows
from attribution_dag.settings import InputSettings

IGNORED, UNKNOWN = 6, 7
KINDS = {name: kind for kind, name in enumerate(EVENTS)} | {"ignore": IGNORED}
USUAL_EVENTS = {
    "impression": "impression impressions imp impr view adview adimpression exposure",
    "withheld": "withheld holdout ghost ghostad lostauction",
    "click": "click clicks adclick clickthrough",
    "visit": "visit visits sitevisit pageview page screenview session sessionstart firstvisit "
    "userengagement scroll viewitem viewitemlist selectitem viewpromotion selectpromotion "
    "viewsearchresults addtocart viewcart removefromcart begincheckout addshippinginfo "
    "addpaymentinfo",
    "conversion": "conversion conversions convert converted conv purchase order sale transaction "
    "ordercompleted",
}


def event_kinds(settings: InputSettings) -> dict[str, int]:
    """Return the user's own event names, each with its kind."""
    return {plain(name): KINDS[kind] for name, kind in settings.events.items()}


def read_log(rows: Rows, conversions_apart: bool) -> Log | None:
    """Read events. With `conversions_apart`, flags and revenue on touches convert nothing."""
    times = _dated_rows(rows)
    kinds = _kinds(rows)
    if (ignored := kinds == IGNORED).any():
        reason = "events set to 'ignore'" if "event" in rows.cells else "rows that do not convert"
        rows.source.skip(reason, int(ignored.sum()))
        rows.keep(~ignored)
        kinds, times = kinds[~ignored], Times(*(part[~ignored] for part in times))
    if not len(rows):
        return None
    log: Log = {"timestamp": times.micros, "date_only": times.date_only, "event": kinds}
    log |= {"place": rows.places, "extra": np.zeros(len(rows), bool)}
    with ThreadPoolExecutor(1) as pool:  # Ids take as long as all the rest.
        users = pool.submit(read_user_ids, rows)
        log |= _details(rows, kinds)
        log["user_id"] = users.result()
    if rows.source.table == "conversions":
        counts = _counts(rows) if "conversion" in rows.cells else np.ones(len(rows), np.int16)
    else:
        counts = _conversions(rows, log, conversions_apart)
    if "value" in log:
        refuse_mixed_currencies(rows, log["value"])
        if stray := np.count_nonzero((counts == 0) & (log["value"] > 0)):
            rows.source.reading.ledger.doubt(
                "values",
                stray / (stray + np.count_nonzero(counts)),
                f"Rows that have a value but are not conversions: {stray:,}. It is not revenue. "
                "If they are sales, conversions and revenue are too low.",
                "If they are conversions, mark them so.",
            )
    rows.cells.clear()
    pa.default_memory_pool().release_unused()
    _add_conversions(log, counts)
    if "value" in log:
        log["value"][log["event"] != CONVERSION] = np.nan
    return log


def _dated_rows(rows: Rows) -> Times:
    """Read the times. A row without one is a blank, a total or a remark, or else an error."""
    times = read_times(rows, "timestamp")
    undated = times.micros == NO_TIME
    for row, reason in rows.not_data(undated):
        if reason is None and _only_amounts(rows, row):
            reason = "total rows"
        if reason is None:
            raise rows.error("timestamp", row, UNREADABLE)
        rows.source.skip(reason)
    rows.keep(~undated)
    del rows.cells["timestamp"]
    return Times(*(part[~undated] for part in times)) if undated.any() else times


def _only_amounts(rows: Rows, row: int) -> bool:
    """Recognise sums that stand under their columns without a label."""
    others = rows.cells.keys() - {"value", "cost", "conversion"}
    return not any(rows.cells[role][int(row)].cast(pa.string()).as_py() for role in others)


def _counts(rows: Rows) -> np.ndarray:
    counted = plain(rows.source.columns["conversion"]).endswith("s")
    return read_flags(rows, "conversion", limits.CONVERSIONS_PER_ROW if counted else 1)


def _kinds(rows: Rows) -> np.ndarray:
    if rows.source.table == "conversions":
        converts = _counts(rows) > 0 if "conversion" in rows.cells else np.ones(len(rows), bool)
        return np.where(converts, np.int8(CONVERSION), np.int8(IGNORED))
    known = {name: KINDS[kind] for kind, names in USUAL_EVENTS.items() for name in names.split()}
    known |= event_kinds(rows.source.reading.settings)
    names = read_labels(rows, "event")
    kinds = names.each(lambda name: known.get(plain(name), UNKNOWN), np.int8(ARRIVAL))
    rows.refuse(
        "event",
        kinds == UNKNOWN,
        f"is not a known event. Use {', '.join(EVENTS)}; or say what it means under "
        '[input.events], as in sign_up = "conversion" or email_open = "ignore"; or pass '
        "--map event= if this column is not the event.",
    )
    return kinds


def _details(rows: Rows, kinds: np.ndarray) -> Log:
    """Read the channel and the optional columns."""
    log: Log = read_amounts(rows, "value", "cost", "win_probability")
    if "cost" in log:
        rows.refuse("cost", log["cost"] < 0, "is a negative cost. Correct it, or empty the cell.")
    if (chance := log.get("win_probability")) is not None:
        outside = (chance < 0) | (chance > 1)
        rows.refuse("win_probability", outside, "is not a probability. Write it from 0 to 1.")
    if rows.source.table == "events":
        channels = read_channels(rows)
        # R and SQL tools write NA or NULL for an empty cell. On an ad, it is a channel's name.
        blank = channels.matching("NA|N/A|NULL|null|nan|NaN")
        if blank.any():
            blank &= channels[(kinds != VISIT) & (kinds != CONVERSION)].counts() == 0
            channels = channels.renamed(pc.if_else(blank, None, channels.names))
        log["channel"] = channels
        rows.refuse(
            next(role for role in ("channel", "source", "medium") if role in rows.cells),
            (kinds < VISIT) & (log["channel"].codes < 0),
            "leaves an ad without a channel. Name its channel; only visits and conversions may "
            "have none.",
        )
    else:
        log["channel"] = Labels.empty(len(rows))
    return log | {r: read_labels(rows, r) for r in ("region", "transaction_id") if r in rows.cells}


def _conversions(rows: Rows, log: Log, conversions_apart: bool) -> np.ndarray:
    """Count each row's conversions: by its event, else by its flag, else by its value."""
    kinds, ledger = log["event"], rows.source.reading.ledger
    counts = (kinds == CONVERSION).astype(np.int16)
    if conversions_apart:
        return counts
    if "conversion" in rows.cells:
        flags = _counts(rows)
        if not counts.any():
            _refuse_flags_on_users(rows, log["user_id"], flags > 0)
            return flags
        if overruled := np.count_nonzero((flags > 0) & (kinds < CONVERSION)):
            ledger.warn(
                "flags",
                f"Touches flagged as converting: {overruled:,}. The log has conversion events, so "
                "these flags were not counted.",
                "If they are further conversions, give each a conversion row.",
            )
        return np.where(kinds == ARRIVAL, flags, counts)
    if "value" in log and (kinds == ARRIVAL).any():
        value = np.where(kinds == ARRIVAL, log["value"], np.nan)
        zeros, filled = int((value == 0).sum()), int((np.abs(value) > 0).sum())
        empty = int((kinds == ARRIVAL).sum()) - zeros - filled
        # Most exports write 0 for "no sale". A few zeros among empty cells are free orders.
        free = zeros <= filled and zeros < empty
        counts[~np.isnan(value) if free else np.abs(value) > 0] = 1
        if zeros:
            ledger.note(
                "values",
                f"Rows with a value of 0: {zeros:,}. They were {'' if free else 'not '}counted as "
                "conversions.",
                "To decide for each row, add a conversion column of 1 and 0.",
            )
    return counts


def _refuse_flags_on_users(rows: Rows, users: Labels, flagged: np.ndarray) -> None:
    """Stop if the flag says "this user converted" on all their rows, which would multiply sales."""
    flags, events = users[flagged].counts(), users.counts()
    repeated = (flags > 0) & (events > 1)
    if repeated.sum() >= 20 and (flags == events)[repeated].all() and not flagged.all():
        raise rows.error(
            "conversion",
            int(users.spread(repeated, False).argmax()),
            "stands on every touch of each user who converted, so each touch would count as a "
            "conversion. Flag only the touch that converted, or pass them with --conversions.",
        )


def _add_conversions(log: Log, counts: np.ndarray) -> None:
    """Give each conversion a row of its own, beside the touch that carried it."""
    kinds = log["event"]
    kinds[(counts > 0) & (kinds == ARRIVAL) & (log["channel"].codes < 0)] = CONVERSION
    carriers = np.flatnonzero(counts)
    if "value" in log:
        log["value"][carriers] /= counts[carriers]
    added = np.repeat(carriers, counts[carriers] - (kinds[carriers] == CONVERSION))
    if len(added):
        take(log, np.concatenate([np.arange(len(kinds)), added]))
        new = slice(len(kinds), None)
        log["event"][new], log["extra"][new], log["channel"].codes[new] = CONVERSION, True, -1
        for name in log.keys() & {"cost", "win_probability"}:
            log[name][new] = np.nan
