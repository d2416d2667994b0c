"""A campaign's data, checked and in one form whatever shape it came in."""

import hashlib
import json
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attribution_dag.inputs.quality import Finding, Quality, listed

__all__ = ["Dataset", "Finding", "Quality", "content_hash"]


@dataclass(frozen=True)
class Dataset:
    """Either an event log or a path table, with spend by channel.

    events: user_id, timestamp (naive UTC), event, channel, value, region, cost and
        win_probability, sorted by them in that order. Text columns are categorical.
    paths: path (a list of channels), conversions, nulls and value, one row per distinct path.
    digest: a hash of the content, whatever its order or format was.
    unpaid: channels that are never ads, and so cannot be switched off.
    """

    events: pd.DataFrame | None
    paths: pd.DataFrame | None
    spend: dict[str, float]
    quality: Quality
    digest: str
    unpaid: list[str] = field(default_factory=list)

    @property
    def users(self) -> int:
        """Users in the log, or journeys in the path table."""
        if self.events is not None:
            return len(self.events["user_id"].cat.categories)
        return round(self._converted()[["conversions", "nulls"]].sum().sum())

    @property
    def conversions(self) -> float:
        """Every conversion. Only a path table can make it fractional."""
        if self.events is not None:
            return int((self.events["event"] == "conversion").sum())
        total = math.fsum(self._converted()["conversions"])
        return int(total) if total.is_integer() else total

    @property
    def value(self) -> float | None:
        """Revenue of the conversions, or None if none has a value."""
        values = self._converted()["value"].dropna()
        return math.fsum(values) if len(values) else None

    @property
    def remedy_for_no_ads(self) -> str:
        """What to do if no channel is paid."""
        if not self.unpaid:
            return "Add impressions or paid clicks, with their channel."
        return (
            f"These were read as unpaid visits: {listed(self.unpaid)}. List any that are ads under "
            "input.paid, or give their rows the event 'click'."
        )

    def _converted(self) -> pd.DataFrame:
        if self.events is not None:
            return self.events.loc[self.events["event"] == "conversion", ["value"]]
        assert self.paths is not None
        return self.paths


def content_hash(table: pd.DataFrame, spend: dict[str, float], unpaid: list[str]) -> str:
    """Hash a table that is in canonical order, with its spend."""
    digest = hashlib.sha256(json.dumps([spend, unpaid], sort_keys=True).encode())
    for name, column in table.items():
        if column.isna().all():
            continue
        digest.update(str(name).encode())
        if isinstance(column.dtype, pd.CategoricalDtype):
            names = pa.table({"name": column.cat.categories.array})["name"].combine_chunks()
            whole = pa.LargeListArray.from_arrays([0, len(names)], names)
            digest.update(pc.binary_length(names).to_numpy().data)
            digest.update(pc.binary_join(whole, pa.scalar("", names.type))[0].as_buffer())
            digest.update(np.ascontiguousarray(column.cat.codes).data)
        elif column.dtype == object:
            digest.update(json.dumps([list(path) for path in column]).encode())
        else:
            digest.update(np.ascontiguousarray(column).view(np.uint8).data)
    return digest.hexdigest()[:32]
