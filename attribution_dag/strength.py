"""How much randomised evidence counts for.

A strength is a precision, so strengths add. At 1, the evidence measures the channel's lift with an
error as small as the bias that a log usually has, and from there on it matters more than the log.
"""

# About the gap seen over 663 experiments: a median lift of 5%, which models of logs made 24%.
USUAL_BIAS = 0.2


def strength_of(error: float, reached: float) -> float:
    """Judge an experiment by its standard error and the channel's conversions reached."""
    return float((USUAL_BIAS * max(reached, 1) / max(error, 1e-12)) ** 2)
