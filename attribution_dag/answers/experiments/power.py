"""The smallest effect that a test would detect."""

from attribution_dag.answers.experiments.traffic import Window
from attribution_dag.estimate import ERRORS_TO_DETECT


def detectable_loss(window: Window, share: float) -> float:
    """Return the least share of their conversions that the held-out users must lose.

    The served users convert as they do today. The held-out users keep each conversion with the
    same chance, so the more they lose the less they vary, and the answer is a fixed point.
    """

    def variance(kept: float) -> float:
        squares = kept**2 * (window.squares - window.conversions) + kept * window.conversions
        return max(squares - (kept * window.conversions) ** 2 / window.users, 0)

    loss = 0.0
    for _ in range(20):
        error = (variance(1) / (1 - share) + variance(1 - loss) / share) ** 0.5
        loss = min(ERRORS_TO_DETECT * error / window.conversions, 1)
    return loss
