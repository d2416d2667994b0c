"""Events as plain arrays: the one form in which path methods see logs and path tables."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from attribution_dag import ragged
from attribution_dag.inputs.canonical import CLICK, CONVERSION, EVENTS, IMPRESSION, VISIT, WITHHELD
from attribution_dag.inputs.orders import hidden_variance

DAY = 86_400_000_000


@dataclass(frozen=True)
class EventArrays:
    """One element per event, sorted by user and time. A user may stand for several alike."""

    channels: list[str]
    weight: np.ndarray  # By user: how many people it stands for.
    user: np.ndarray
    time: np.ndarray  # Microseconds.
    kind: np.ndarray
    channel: np.ndarray  # Place in `channels`, or -1.
    value: np.ndarray  # Of a conversion, for all those people together; otherwise 0.
    win_probability: np.ndarray
    # By user of a path table: the variance of those people's orders, over their mean squared.
    hidden_variance: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.user, minlength=len(self.weight))

    @property
    def symbol(self) -> np.ndarray:
        """What matching compares: the kind of event together with a touch's channel."""
        return np.where(self.kind == CONVERSION, 0, self.channel + 1) * len(EVENTS) + self.kind

    @property
    def served(self) -> np.ndarray:
        """Which events are ads that reached the user."""
        return ((self.kind == IMPRESSION) | (self.kind == CLICK)) & (self.channel >= 0)

    def take(self, events: np.ndarray) -> EventArrays:
        """Keep these events, and every user."""
        names = ("user", "time", "kind", "channel", "value", "win_probability")
        return replace(self, **{name: getattr(self, name)[events] for name in names})

    def without_withheld(self) -> EventArrays:
        """Keep what the users themselves went through, and nothing that matching never reads."""
        unread = np.broadcast_to(np.float16("nan"), len(self.kind))
        return replace(self, win_probability=unread).take(self.kind != WITHHELD)

    def merge_alike(self, detail: np.ndarray) -> EventArrays:
        """Merge the users whose events are the same, and the same in this detail of each."""
        lengths = self.lengths
        place = ragged.positions(lengths)
        group = pd.factorize(ragged.totals(ragged.scramble(self.symbol, place, detail), lengths))[0]
        first = ragged.changes(np.maximum.accumulate(group))
        kept = self.take(np.flatnonzero(first[self.user]))
        target = ragged.starts(lengths[first])[group[self.user]] + place
        return replace(
            kept,
            weight=np.bincount(group, self.weight),
            user=group.astype(np.int32)[kept.user],
            value=ragged.sums(target, self.value, len(kept.user)),
            hidden_variance=None if self.hidden_variance is None else self.hidden_variance[first],
        )


def from_events(events: pd.DataFrame) -> EventArrays:
    """Read a dataset's events, in an order that owes nothing to the channels' names."""
    user = events["user_id"].cat.codes.to_numpy()
    time = events["timestamp"].to_numpy().view(np.int64)
    kind = events["event"].cat.codes.to_numpy()
    names = events["channel"].cat.categories
    channel = events["channel"].cat.codes.to_numpy()
    win_probability = events["win_probability"].to_numpy()

    # Number the channels by where they occur, and put simultaneous touches in that order.
    fingerprint = np.zeros(len(names) + 1, np.uint64)
    np.add.at(fingerprint, channel, ragged.scramble(time + kind, user))
    order = np.argsort(fingerprint[:-1], kind="stable")
    channel = np.append(np.argsort(order), -1).astype(np.int32)[channel]
    first = ragged.changes(user, time, kind)
    tied = ragged.in_company(first)
    if len(tied):
        source = tied[np.lexsort((channel[tied], np.cumsum(first[tied])))]
        win_probability = win_probability.copy()
        channel[tied], win_probability[tied] = channel[source], win_probability[source]

    value = events["value"].to_numpy()
    value = np.where((kind == CONVERSION) & ~np.isnan(value), value, 0.0)
    weight = np.ones(len(events["user_id"].cat.categories))
    return EventArrays(
        list(names[order]), weight, user, time, kind, channel, value, win_probability
    )


def from_table(paths: pd.DataFrame, unpaid: Collection[str]) -> EventArrays:
    """Turn each path into a converting user and one who does not, with steps a day apart."""
    steps = pa.array(paths["path"].tolist(), pa.large_list(pa.large_string()))
    encoded = steps.flatten().dictionary_encode()
    channels = encoded.dictionary.to_pylist()
    length = steps.value_lengths().to_numpy()
    conversions, nulls, value = paths[["conversions", "nulls", "value"]].fillna(0).to_numpy(float).T

    won, lost = np.flatnonzero((conversions > 0) | (value != 0)), np.flatnonzero(nulls > 0)
    row = np.concatenate([won, lost])
    lengths = length[row] + (np.arange(len(row)) < len(won))
    user, place = ragged.owners(lengths), ragged.positions(lengths)
    source = row[user]
    converts = place == length[source]
    step = np.where(converts, -1, ragged.starts(length)[source] + place)
    channel = np.append(encoded.indices.to_numpy(), -1)[step]
    kinds = [VISIT if name in unpaid else CLICK for name in channels] + [CONVERSION]
    return EventArrays(
        channels=channels,
        weight=np.concatenate([conversions[won], nulls[lost]]),
        user=user,
        time=(place - converts) * DAY,
        kind=np.array(kinds, np.int8)[channel],
        channel=channel,
        value=value[source] * converts,
        win_probability=np.broadcast_to(np.nan, len(user)),
        hidden_variance=hidden_variance(value, conversions)[row],
    )
