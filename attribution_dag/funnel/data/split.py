"""Choose users at random in a way that adding other users never changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attribution_dag.funnel.data.journeys import Journeys
from attribution_dag.settings import Settings

VALIDATION, SUBSAMPLE, SERVING, PLACEBOS, HALVES = range(5)


@dataclass(frozen=True)
class Split:
    held_out: np.ndarray


def lottery(users: pd.DataFrame, seed: int, purpose: int) -> np.ndarray:
    """Return a uniform number for each user that depends on their id alone."""
    ids = pd.util.hash_array(users["user_id"].to_numpy(object), categorize=False)
    salt = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    return pd.util.hash_array(ids ^ salt) / 2.0**64


def split_users(journeys: Journeys, settings: Settings) -> Split:
    """Hold out a share of the users for validation."""
    draws = lottery(journeys.users, settings.seed, VALIDATION)
    return Split(draws < settings.funnel.validation_share)
