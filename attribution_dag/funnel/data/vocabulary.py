"""The channels, ad types and regions that a model knows, and how a log's labels map to them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from attribution_dag.errors import InputError
from attribution_dag.estimate import Estimate
from attribution_dag.inputs.canonical import EVENTS
from attribution_dag.inputs.cells.channels import spelling_key

MOST_STREAMS, NO_STREAM = 8, -1
EVERY_VISIT = Estimate(1.0, 1.0, 1.0)
Dated = Literal["at any time", "before buying", "late"]


@dataclass(frozen=True)
class Clicks:
    """What the log shows about one channel's clicks, before any fitting."""

    impressions: int | None
    """The ad type that people click on. Without one, clicks come by the day."""
    rate: float
    """Clicks for each impression or day."""
    habit_shape: float
    """The gamma shape of users' own rates. The smaller it is, the more they differ."""
    caused_visits: Estimate
    """The share of the clicks whose visit would not have happened without the ad."""
    source_lift: float
    """The log odds that a visit from such a click converts, against the average visit."""


@dataclass(frozen=True)
class AdType:
    """One channel's impressions, clicks or withheld ads. `clicks` is set if they are outcomes."""

    channel: str
    event: str
    clicks: Clicks | None = None
    dated: Dated | None = None
    """When in their day its rows count, if they have only dates while other rows have times."""

    @property
    def name(self) -> str:
        return f"{self.channel} {self.event}"

    @property
    def served(self) -> bool:
        return self.event != "withheld"


@dataclass(frozen=True)
class Timing:
    """How the fitted log kept time. Other logs are read the same way, whoever is in them."""

    first: str
    last: str
    """The timestamps of its first and last event."""
    date_only: bool
    busy_hours: list[float]
    """The share of a day's unprompted moments that come before each hour, from 0 to 24."""


@dataclass(frozen=True)
class Vocabulary:
    """What a model was fitted on, ordered by content so that names never change a number.

    Arrays refer to a channel, an ad type or a region by its row here. One more region, after those
    named, pools the small and the unknown ones.
    """

    channels: list[str]
    ad_types: list[AdType]
    regions: list[str]
    event_clock: bool
    repeat_buyers: bool
    """Whether journeys go on after a conversion, as they do if any buyer has later rows."""
    has_visits: bool
    has_unpaid_visits: bool
    ad_rate: float
    """Impressions, served or withheld, for each user and day."""
    unpaid_source_lift: float
    """As `Clicks.source_lift`, for unpaid visits."""
    timing: Timing | None = None
    """Without it, as in a model of format 1, each log is read by its own."""
    customers_only: bool = False
    """Whether it takes a conversion to be in the log. A first one is then given, not explained."""

    @property
    def served(self) -> list[int]:
        """The ad types that reached users."""
        return [row for row, ad in enumerate(self.ad_types) if ad.served]

    @property
    def clicks(self) -> dict[int, Clicks]:
        """The ad types that are outcomes as well as causes."""
        return {row: ad.clicks for row, ad in enumerate(self.ad_types) if ad.clicks}

    @property
    def channel_of(self) -> np.ndarray:
        """Each ad type's channel."""
        return np.array([self.channels.index(ad.channel) for ad in self.ad_types], int)

    @property
    def held_out_channels(self) -> list[str]:
        """The channels with withheld ads."""
        return [ad.channel for ad in self.ad_types if not ad.served]

    @property
    def caused_visits(self) -> Estimate:
        """`Clicks.caused_visits` by channel. A channel without clicks has no visit in doubt."""
        known = {ad.channel: ad.clicks.caused_visits for ad in self.ad_types if ad.clicks}
        return Estimate(
            *np.array([known.get(name, EVERY_VISIT) for name in self.channels]).T.copy()
        )

    @property
    def stream_of(self) -> np.ndarray:
        """Each ad type's stream, or NO_STREAM for a click.

        A stream is one large channel's impressions, served or withheld, or all the small ones'.
        """
        pushed = self.marks("impression", "withheld")
        stream = np.searchsorted(np.unique(self.channel_of[pushed]), self.channel_of)
        return np.where(pushed, np.minimum(stream, MOST_STREAMS - 1), NO_STREAM)

    @property
    def streams(self) -> list[int]:
        """The ad type that each stream is named after."""
        stream_of = self.stream_of.tolist()
        return [stream_of.index(stream) for stream in range(max(stream_of, default=-1) + 1)]

    @property
    def stream_names(self) -> dict[str, int]:
        """Each ad type's stream, by name. Two vocabularies with the same can share a background."""
        return {ad.name: int(s) for ad, s in zip(self.ad_types, self.stream_of, strict=True)}

    def marks(self, *events: str) -> np.ndarray:
        """Say of each ad type whether it is one of these events."""
        return np.array([ad.event in events for ad in self.ad_types], bool)

    def main_type(self, channel: str) -> int:
        """Return the ad type that is bought in a channel: its impressions, or else its clicks."""
        own = {ad.event: row for row, ad in enumerate(self.ad_types) if ad.channel == channel}
        return own["impression"] if "impression" in own else own["click"]

    def has(self, name: str) -> bool:
        """Whether a channel has this name, however it is spelt."""
        return spelling_key(name) in map(spelling_key, self.channels)

    def tested_channel(self, name: str) -> int:
        """Return the channel that a lift test names, however it is spelt."""
        known = [spelling_key(channel) for channel in self.channels]
        if spelling_key(name) not in known:
            raise InputError(
                f"The lift test names the channel {name!r}, which has no ads in the log. "
                f"Use one of: {', '.join(self.channels)}."
            )
        return known.index(spelling_key(name))


def label_rows(labels: pd.Series, names: list[str]) -> np.ndarray:
    """Return each label's row among the names, or -1."""
    known = {spelling_key(name): row for row, name in enumerate(names)}
    rows = [known.get(spelling_key(str(label)), -1) for label in labels.cat.categories]
    return np.append(rows, -1).astype(np.int32)[labels.cat.codes.to_numpy()]


def ad_type_rows(events: pd.DataFrame, channels: list[str], ad_types: list[AdType]) -> np.ndarray:
    """Return each event's row among the ad types, or -1."""
    table = np.full((len(channels) + 1, len(EVENTS)), -1, np.int32)
    for row, ad in enumerate(ad_types):
        table[channels.index(ad.channel), EVENTS.index(ad.event)] = row
    return table[label_rows(events["channel"], channels), events["event"].cat.codes.to_numpy()]
