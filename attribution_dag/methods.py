"""The one list of methods, from which settings, results and the report all derive."""

from typing import Literal, NamedTuple


class MethodFacts(NamedTuple):
    """What the rest of the project needs to know about a method.

    name:        as in the settings and credit.csv
    label:       as the report prints it
    family:      the funnel, a simpler model fitted beside it, or a method that works on paths
    causal:      whether its figures may be read as what a channel caused
    precedence:  of the methods that answered, the one with the lowest number is the headline
    description: the sentence that tells a reader of the report how the figures came about
    """

    name: str
    label: str
    family: Literal["funnel", "benchmark", "path"]
    causal: bool
    precedence: int
    description: str


# The report's columns and the path methods' rows come in this order. Precedence goes to the causal
# methods, the most credible first, and then to the others, those that use the most evidence first.
_TABLE = (
    MethodFacts("funnel", "Funnel", "funnel", True, 1,
        "The funnel models how ads move people through hidden stages towards a conversion."),
    MethodFacts("funnel_no_het", "Funnel, users alike", "benchmark", False, 3,
        "This benchmark is a funnel in which all users are alike."),
    MethodFacts("latent_class", "Latent classes", "benchmark", False, 4,
        "This benchmark sorts users into groups that never change."),
    MethodFacts("logit", "Logit", "benchmark", False, 5,
        "This benchmark predicts conversion from each user's count of ads."),
    MethodFacts("first_touch", "First touch", "path", False, 12,
        "First touch gives each conversion to the touch that began its path."),
    MethodFacts("last_touch", "Last touch", "path", False, 11,
        "Last touch gives each conversion to the touch just before it."),
    MethodFacts("linear", "Linear", "path", False, 8,
        "The linear rule shares each conversion equally among the touches before it."),
    MethodFacts("position", "Position", "path", False, 9,
        "The position rule gives most of each conversion to its first and last touch."),
    MethodFacts("time_decay", "Time decay", "path", False, 10,
        "The time decay rule gives more of each conversion to its recent touches."),
    MethodFacts("markov", "Markov", "path", False, 6,
        "Markov credits a channel by how many paths to conversion need it."),
    MethodFacts("shapley", "Shapley", "path", False, 7,
        "Shapley credits a channel by what it adds to each mix of channels."),
    MethodFacts("dda", "Matched paths (DDA)", "path", False, 13,
        "DDA credits a touch by comparing paths with and without it."),
    MethodFacts("udda", "Matched histories (UDDA)", "path", False, 14,
        "UDDA compares users who met a channel with users of the same history who did not."),
    MethodFacts("ipw", "Withheld ads (IPW)", "path", True, 2,
        "This is measured against the ads that were withheld."),
)  # fmt: skip

METHODS = {method.name: method for method in _TABLE}
FITTED = tuple(method.name for method in _TABLE if method.family != "path")
BENCHMARKS = tuple(method.name for method in _TABLE if method.family == "benchmark")
PATH_METHODS = tuple(method.name for method in _TABLE if method.family == "path")
BY_PRECEDENCE = tuple(sorted(METHODS, key=lambda name: METHODS[name].precedence))
CAUSAL = tuple(name for name in BY_PRECEDENCE if METHODS[name].causal)
LIFTS = (*CAUSAL, "udda")
"""These answer with a difference in conversions and its interval. The others split the total."""
DESCRIPTIVE = tuple(name for name in PATH_METHODS if name not in LIFTS)
