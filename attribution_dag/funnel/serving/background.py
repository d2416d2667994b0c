"""What lies behind a log before any ad has an effect: who was there, and why ads reached them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.serving.demand import WEEK, Demand, fit_demand
from attribution_dag.funnel.serving.fitting import fit_serving, sample_of
from attribution_dag.funnel.serving.model import Serving
from attribution_dag.funnel.serving.pieces import LAGS
from attribution_dag.funnel.serving.rates import spread
from attribution_dag.funnel.serving.targeting import Targeting, measure_targeting

# The spread in users' log rates of moments that a stream explains: by chance, and when it is aimed.
PICKS_USERS = 0.15, 0.4
# A special day has these multiples of its week's ads or of the usual demand.
FLIGHT, BUSY_DAY = 2.0, 1.5
SMALLEST_FLIGHT = 0.05  # Impressions for each user.
PROMPTED_BY_CHANCE = 0.1  # Among frequent buyers, up to this share of random ads seem retargeted.


@dataclass(frozen=True)
class Background:
    """Its tables by day count from the date `origin`."""

    origin: str
    serving: Serving
    demand: Demand
    targeting: Targeting

    @property
    def burst_days(self) -> float:
        """The days' worth of chances to act that being online adds after a row."""
        return float(np.maximum(self.serving.online[-1, -1, :-1] - 1, 0) @ np.diff(LAGS, prepend=0))

    @property
    def unevenness(self) -> float:
        """From 0 to 1, how far users' chances to act are packed into short lives or bursts."""
        absent = 1 - self.demand.presence / (len(self.demand.peaks) - 1)
        return float(max(absent, self.burst_days / (1 + self.burst_days)))

    @property
    def selectivity(self) -> np.ndarray:
        """From 0 to 1, how far each stream goes to the users who act the most."""
        explained = self.targeting.by_user * spread(self.serving.rate_shares)
        prompted = np.interp(1 - self.serving.unprompted, (PROMPTED_BY_CHANCE, 1), (0, 1))
        return np.maximum(np.interp(explained, PICKS_USERS, (0, 1)), prompted)

    @property
    def special_days(self) -> np.ndarray:
        """Whether each day has a peak of demand, or far more of a stream's ads than its week."""
        flights = self.serving.flights
        week = ndimage.uniform_filter1d(flights, WEEK, axis=0)
        flighted = (flights > FLIGHT * week) & (flights > SMALLEST_FLIGHT)
        return flighted.any(1) | (self.demand.peaks > BUSY_DAY)

    def over(self, journeys: Journeys) -> Background:
        """Lay the tables over another log's dates. Days that were not fitted are usual ones."""
        shift = (np.datetime64(journeys.origin) - np.datetime64(self.origin)).astype(int)
        days, serving, demand = shift + np.arange(int(journeys.days) + 1), self.serving, self.demand
        rows = np.append(np.where((days >= 0) & (days < len(demand.peaks) - 1), days, -1), -1)
        return Background(
            journeys.origin,
            replace(serving, flights=serving.flights[rows]),
            replace(
                demand,
                peaks=demand.peaks[rows],
                trend=demand.trend[rows],
                buying=demand.buying[rows],
            ),
            self.targeting,
        )


def fit_background(journeys: Journeys) -> Background:
    sample = sample_of(journeys)
    serving = fit_serving(sample)
    demand = fit_demand(journeys, serving)
    return Background(journeys.origin, serving, demand, measure_targeting(sample, serving))
