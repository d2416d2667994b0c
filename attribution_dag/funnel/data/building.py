"""The journeys to fit, or the reason that the funnel cannot learn from a dataset."""

from dataclasses import replace

import numpy as np

from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.arranging import arrange
from attribution_dag.funnel.data.evidence import examined
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.settings import Settings

FEWEST_CONVERTERS = 30
MOST_CHANNELS = 60
NEARLY_NONE = 0.1  # With a smaller share of non-converters, the export has left them out.


def build_journeys(dataset: Dataset, settings: Settings) -> Journeys:
    """Return the journeys to fit, or raise Unsupported if the funnel cannot learn from them."""
    events = dataset.events
    if events is None:
        raise Unsupported("A path table has no times or users. Supply the event log.")
    converters = events.loc[events["event"] == "conversion", "user_id"].nunique()
    if converters < FEWEST_CONVERTERS:
        raise Unsupported(_too_few(converters, dataset.users))
    journeys = arrange(
        events, settings.preset == "paper", settings.audience, zone=settings.input.timezone or "UTC"
    )
    if dataset.users - converters < FEWEST_CONVERTERS:
        _require_repeat_buyers(journeys, dataset.users - converters)
        words = replace(journeys.vocabulary, customers_only=True)
        journeys = replace(journeys, vocabulary=words, audience=None)
    channels = len(journeys.vocabulary.channels)
    if channels == 0:
        raise Unsupported(f"The log has no ads to switch off. {dataset.remedy_for_no_ads}")
    if channels > MOST_CHANNELS:
        raise Unsupported(
            f"{channels} paid channels are more than the {MOST_CHANNELS} it can fit. "
            "Group the small ones."
        )
    if not journeys.converted[journeys.ads.user[journeys.served]].any():
        raise Unsupported(
            "No converting user saw or clicked an ad. "
            "Check that ads and conversions use the same user ids."
        )
    for test in settings.funnel.lift_tests:
        journeys.vocabulary.tested_channel(test.channel)
    if journeys.days < 2 and not journeys.vocabulary.event_clock:
        raise Unsupported("The log covers less than two days. Supply a longer one.")
    return examined(journeys)


def _too_few(converters: int, users: int) -> str:
    remedy = "Supply a longer or larger log"
    if converters == users:
        remedy += ", with the users who did not convert"
    elif converters:
        remedy += f": at this rate, about {users * FEWEST_CONVERTERS / converters:,.0f} users"
    return (
        f"Of {users:,} users, {converters} converted, which is too few: it takes at least "
        f"{FEWEST_CONVERTERS} converting users. {remedy}."
    )


def _require_repeat_buyers(journeys: Journeys, others: int) -> None:
    """In a file of customers, only who buys again and when can show what ads do."""
    moments = journeys.moments
    if np.sum(np.bincount(moments.user[moments.converts]) > 1) >= FEWEST_CONVERTERS:
        return
    why = f"fewer than {FEWEST_CONVERTERS} bought again"
    if journeys.vocabulary.event_clock:
        why = "the paper preset follows only first conversions"
    if others >= NEARLY_NONE * len(journeys.users):
        raise Unsupported(
            f"Of {len(journeys.users):,} users, {others} did not convert, which is too few to "
            f"compare with: it takes at least {FEWEST_CONVERTERS}. Supply a larger log."
        )
    raise Unsupported(
        f"Nearly every user in the log converted, and {why}. Being in the log is then itself the "
        "outcome, and there is nobody to compare them with. Add the users who did not convert."
    )
