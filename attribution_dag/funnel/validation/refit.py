"""Run the estimator again on a changed log, starting from its fit to the real one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.arranging import arrange
from attribution_dag.funnel.data.evidence import examined
from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.funnel.effects.doubts import draw_doubts
from attribution_dag.funnel.effects.incremental import joint_draws
from attribution_dag.funnel.effects.stages import take_census
from attribution_dag.funnel.fit.sampling import sample_briefly
from attribution_dag.funnel.model.counterfactual import switch_off
from attribution_dag.funnel.model.design import design_for
from attribution_dag.funnel.model.fitted import FittedModel
from attribution_dag.funnel.model.model import Model
from attribution_dag.funnel.model.steppers import stepper_for
from attribution_dag.funnel.serving.background import fit_background
from attribution_dag.parallel import Mapper
from attribution_dag.settings import Settings

FEWEST_CONVERTERS = 10


class Log(NamedTuple):
    """Events as in a `Dataset`, with the audience that they came from."""

    events: pd.DataFrame
    audience: int | None

    @property
    def users(self) -> int:
        return len(self.events["user_id"].cat.categories)

    @property
    def conversions(self) -> int:
        return int((self.events["event"] == "conversion").sum())

    def among(self, users: np.ndarray, rows: pd.Series | bool = True) -> Log:
        """Keep the marked rows of the marked users, and as large a share of the audience."""
        events = self.events[users[self.events["user_id"].cat.codes.to_numpy()] & rows]
        events = events.assign(user_id=events["user_id"].cat.remove_unused_categories())
        audience = self.audience and round(self.audience * users.mean())
        return Log(events.reset_index(drop=True), audience)


@dataclass(frozen=True)
class Estimator:
    """All of a run but its choices: the state count and the half-lives are those of `fitted`.

    Its two chains are short, with `draws` each, and it uses no lift test.
    """

    fitted: FittedModel
    draws: int
    settings: Settings
    mapper: Mapper

    def journeys(self, log: Log) -> Journeys:
        """Arrange a changed log as the real one was."""
        buyers = log.events.loc[log.events["event"] == "conversion", "user_id"].nunique()
        if buyers < FEWEST_CONVERTERS:
            raise Unsupported(f"A part of the log has only {buyers} converting users.")
        zone = self.settings.input.timezone or "UTC"
        customers_only = self.fitted.design.vocabulary.customers_only
        journeys = arrange(log.events, False, None if customers_only else log.audience, zone=zone)
        if not journeys.vocabulary.channels:
            raise Unsupported("A part of the log has no ads.")
        words = replace(journeys.vocabulary, customers_only=customers_only)
        return examined(replace(journeys, vocabulary=words))

    def shares(self, log: Log) -> pd.DataFrame:
        """Return joint draws of the share of conversions that each channel, a column, caused."""
        real, mapper, journeys = self.fitted.design, self.mapper, self.journeys(log)
        words, background = journeys.vocabulary, fit_background(journeys)
        design = design_for(journeys, replace(real.clock, background=background), real.stages)
        model, stepper = Model(design), stepper_for(journeys, design)
        known = dict(zip(Model(real).place, self.fitted.vector(), strict=True))
        start = np.array([known.get(name, model.mean[i]) for name, i in model.place.items()])
        draws = sample_briefly(stepper, model, start, self.draws, self.settings.seed, mapper)

        kinds = {name: own for name, own in self.settings.channels.items() if words.has(name)}
        settings = self.settings.model_copy(update={"channels": kinds})
        rng, arrivals = np.random.default_rng([settings.seed, 7]), np.zeros((1, real.stages))
        if words.clicks:  # Only their doubts need the census, which is a pass over every user.
            arrivals = take_census(stepper, model, draws[-1:], mapper).arrivals
        doubts = draw_doubts(journeys, background, arrivals, settings, rng)
        lost = switch_off(stepper, model, draws, mapper)
        joint = joint_draws(lost, doubts, {}, journeys.totals, rng)
        return pd.DataFrame(joint.channels[..., 0] / journeys.totals[0], columns=words.channels)
