"""Steps on the paper's event clock: one before a user's first ad, and one from each ad."""

import numpy as np
from numba import njit

from attribution_dag.funnel.data.journeys import Ads, Moments
from attribution_dag.funnel.model.layout import (
    CHANCE,
    CONVERTED,
    DURATION,
    EXPOSURE,
    FEATURES,
    VISITS,
)
from attribution_dag.funnel.model.steps import Edit, Extents, Rows, Stepper, Steps, last_steps

DATES = 12


class EventStepper(Stepper):
    @property
    def period(self) -> str:
        return "one ad"

    def usual_lengths(self) -> np.ndarray:
        return np.diff(self.journeys.moments.start)

    def dates(self) -> np.ndarray:
        return np.linspace(0, self.journeys.days, DATES)

    def silent_users(self) -> np.ndarray:
        return np.zeros(len(self.journeys.users))  # Without ads there are no steps to be silent in.

    def quiet_step(self) -> np.ndarray:
        step = np.zeros(self.columns.width)
        step[[DURATION, EXPOSURE, CHANCE]] = 1
        return step

    def future(self, steps: Steps) -> Steps:
        """This clock ticks only with ads, so the future is the next ad's step."""
        future = last_steps(steps, 1)
        future.values[:, DURATION] = 1
        future.values[:, FEATURES + self._feature("in a visit")] = 0
        return future

    def with_extra_ad(self, future: Steps, ad_type: int) -> Steps:
        values = future.values.copy()
        values[:, FEATURES + self._counters()[ad_type]] += 1
        return future._replace(values=values)

    def _rows(self, extents: Extents, edit: Edit, whole: bool) -> Rows:
        length = np.maximum(extents.stop_moment - extents.first_moment, 1)
        rows = Rows(
            np.zeros((length.sum(), self.columns.width), np.float32), np.zeros(length.sum()), length
        )
        features = self._counters(), self._feature("page views"), self._feature("in a visit")
        _fill(rows, extents, edit, self.journeys.ads, self.journeys.moments, *features)
        return rows

    def _feature(self, term: str) -> int:
        return [feature.term for feature in self.design.features].index(term)

    def _counters(self) -> np.ndarray:
        """Return the feature that counts each ad type."""
        places = {f.ad_type: i for i, f in enumerate(self.design.features) if f.causal}
        return np.array([places[row] for row in range(len(self.design.vocabulary.ad_types))])


@njit(cache=True, nogil=True)
def _fill(
    rows: Rows,
    extents: Extents,
    edit: Edit,
    ads: Ads,
    moments: Moments,
    counters: np.ndarray,
    page_views: int,
    in_visit: int,
) -> None:
    features = np.zeros(len(edit.scale))
    for journey, stop in enumerate(np.cumsum(rows.length)):
        features[:] = 0
        for t in range(rows.length[journey]):
            row, moment = stop - rows.length[journey] + t, extents.first_moment[journey] + t
            step = rows.values[row]
            step[EXPOSURE] = step[CHANCE] = 1
            if moment >= extents.stop_moment[journey]:
                continue
            ad = extents.first_ad[journey] + t - 1
            if t > 0 and not (len(edit.rank) and edit.rank[ad] >= edit.live[journey]):
                features[counters[ads.type[ad]]] += edit.scale[counters[ads.type[ad]]]
            features[in_visit] = moments.visits[moment] > 0
            step[DURATION], step[VISITS] = t > 0, moments.visits[moment]
            step[CONVERTED], step[FEATURES:] = moments.converts[moment], features
            rows.day[row] = moments.day[moment]
            features[page_views] += moments.visits[moment]
