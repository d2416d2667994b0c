"""Results of any size without a fit: real inputs and path methods, and a funnel of known curves."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd

from attribution_dag.answers.results import gather
from attribution_dag.credit import BASELINE
from attribution_dag.estimate import Estimate
from attribution_dag.funnel.results import Caveat, FunnelResults, Response, StageTables
from attribution_dag.inputs import from_frame
from attribution_dag.inputs.dataset import Dataset
from attribution_dag.inputs.quality import Ledger
from attribution_dag.paths import path_credit
from attribution_dag.settings import Settings

GRID = np.linspace(0, 2, 21)
THREE = ["search", "display", "retargeting"]
AWKWARD = [
    "<b>x</b>",
    "$a_b$",
    "=1+1",
    "検索広告・ブランド名",
    "Поиск Яндекса",
    "حملة رمضان 2024",
    "EMEA_2024_Q3_prospecting_lookalike_video_15s_instream_skippable_broad_audience_v2_final",
    "Spring sale, “early birds” & friends: connected TV in the north-east and the islands",
]
THIRTY = AWKWARD + [f"partner {number}" for number in range(22)]
TWINS = [
    f"EMEA_2024_Q3_prospecting_lookalike_{part}_instream_skippable_broad_audience_v2_final"
    for part in ("video", "audio", "photo")
]
STAGES = ["disengaged", "active", "engaged"]


def response(effects, errors, *, limit=2.0, bend=1.0, order_value=80.0, seed=0, names=None):
    """Channel k adds effects[k] * log1p(bend * m) / log1p(bend) conversions at multiplier m."""
    sizes = np.random.default_rng(seed).normal(size=(400, len(effects)))
    sizes = effects + errors * (sizes - sizes.mean(axis=0)) / sizes.std(axis=0)
    draws = sizes[:, :, None] * (np.log1p(bend * GRID) / np.log1p(bend) - 1)
    names = names or [f"c{number}" for number in range(len(effects))]
    limits = np.broadcast_to(limit, len(effects)).astype(float)
    return Response(names, GRID, draws, draws * order_value if order_value else None, limits)


def effects_of(curves, spend=np.nan):
    """The funnel's rows of the credit table that go with these curves."""
    table = pd.DataFrame({"spend": spend}, index=pd.Index(curves.channels, name="channel"))
    for column, draws in (("incremental", curves.conversions), ("incremental_value", curves.value)):
        lost = np.full_like(curves.conversions, np.nan) if draws is None else -draws
        table[column] = lost[:, :, 0].mean(axis=0)
        low, high = np.quantile(lost[:, :, 0], [0.025, 0.975], axis=0)
        table[f"{column}_low"], table[f"{column}_high"] = low, high
    return table.assign(evidence="model")


def random_dataset(channels, *, money=True, users=2000):
    rng = np.random.default_rng(0)
    ads = 4 * users
    buyers = rng.choice(users, users // 4, replace=False)
    events = pd.DataFrame(
        {
            "user_id": np.append(rng.integers(users, size=ads), buyers).astype(str),
            "timestamp": pd.Timestamp("2024-03-04")
            + pd.to_timedelta(np.append(rng.integers(76, size=ads), [76] * len(buyers)), unit="D"),
            "event": ["impression"] * ads + ["conversion"] * len(buyers),
            "channel": [*rng.choice(channels, ads), *[None] * len(buyers)],
            "value": [np.nan] * ads + [80.0] * len(buyers),
        }
    )
    if not money:
        return from_frame(events.drop(columns="value"), Settings())
    spend = pd.DataFrame({"channel": channels, "spend": 9000 / len(channels)})
    return from_frame(events, Settings(), spend=spend)


def _chances(rows, keys):
    table = pd.DataFrame(rows, columns=[*keys, "mean"])
    if "exposure" in keys:
        change = table["mean"] - table.groupby(keys[1:])["mean"].transform("first")
        table = table.assign(change_low=change - 0.01, change_high=change + 0.01)
    return table.assign(low=table["mean"] * 0.8, high=(table["mean"] * 1.2).clip(upper=1), sd=0.1)


def _stage_tables(lifts, stages):
    moves, converting = [], []
    for exposure, lift in {"no ads": 1.0, **lifts}.items():
        for here, stage in enumerate(stages):
            row = [
                0.05 * (lift if to > here else 1) / abs(to - here or 1) ** 3
                for to in range(len(stages))
            ]
            row[here] = 1 - (sum(row) - row[here])
            moves += [(exposure, stage, *move) for move in zip(stages, row, strict=True)]
            converting.append((exposure, stage, 0.002 * 4**here))
    terms = [
        (part, stage, to if part == "transition" else None, term, np.log(lift))
        for part in ("transition", "visit", "conversion")
        for stage in stages
        for to in (set(stages) - {stage} if part == "transition" else [None])
        for term, lift in lifts.items()
    ]
    return StageTables(
        "3.5 days",
        _chances(terms, ["part", "stage", "to_stage", "term"]),
        _chances(moves, ["exposure", "stage", "to_stage"]),
        _chances(converting, ["exposure", "stage"]),
    )


def funnel(dataset, channels, sizes, stages):
    order_value = 80.0 if dataset.value else None
    errors = 2 + 30 / len(channels)
    curves = response(sizes, errors, limit=1.6, order_value=order_value, names=channels)
    rows = effects_of(curves).drop(columns="spend")
    rows[["credit", "credit_low", "credit_high"]] = rows.iloc[:, :3].to_numpy()
    rows.loc[BASELINE, "credit"] = dataset.conversions - sizes.sum()
    rows = rows.reset_index().assign(
        method="funnel", value=lambda t: t.credit * (order_value or np.nan)
    )
    types = rows[:-1].assign(event="impression", ads=900, last_touch=100.0)
    types["ad_type"] = types["channel"] + " impression"
    ramp = np.linspace(0, 1, 23)
    shares = {stage: 0.2 / place * ramp**0.5 for place, stage in enumerate(stages) if place}
    over_time = pd.DataFrame({**shares, "converted": 0.25 * ramp**1.5})
    over_time.insert(0, stages[0], 1 - over_time.sum(axis=1))
    ads = dataset.events[dataset.events["event"] == "impression"].iloc[:, :4]
    lifts = dict(zip(types["ad_type"], 1 + sizes / (sizes.max() or 1), strict=True))
    caused = sizes.sum() + np.array([0, -40, 40])
    return FunnelResults(
        stages=stages,
        credit=rows,
        ad_types=types,
        touches=ads.assign(credit=0.01, credit_low=0.0, credit_high=0.02, value=0.8),
        users=over_time.assign(user_id=[f"00{number}" for number in range(23)]),
        over_time=over_time.assign(date=pd.date_range("2024-03-04", periods=23, freq="84h")),
        per_user=pd.DataFrame({"measure": types["ad_type"], "mean": 1.3, "sd": 1.15}),
        total=Estimate(*caused),
        total_value=Estimate(*order_value * caused) if order_value else None,
        response=curves,
        tables=_stage_tables(lifts, stages),
        caveats=[Caveat(channels[-1:], "Its ads follow visits.", "Log a holdout.")],
        sampled=None,
        support=pd.DataFrame(
            {"channel": channels, "reached": min(30 * errors, 400), "strength": 0.0}
        ),
    )


def results(channels=THREE, *, sizes=None, money=True, stages=STAGES, **funnel_changes):
    """A whole run. By default effects fall off along `channels`, and the last has none."""
    dataset = random_dataset(channels, money=money)
    if sizes is None:
        sizes = np.append(1 / np.arange(1, len(channels)), 0)
        sizes = 270 * sizes / sizes.sum()
    fitted = replace(funnel(dataset, channels, np.asarray(sizes, float), stages), **funnel_changes)
    fits = pd.DataFrame(
        {
            "log_marginal_density": [-2100.0, -1900, -1700, -1690],
            "validation_log_likelihood": [-820.0, -720, -560, -555],
            "conversion_rmse": [0.131, 0.107, 0.097, 0.095],
        }
    )
    counts = np.arange(2, 6)
    rates = np.geomspace(0.04, 0.6, 10)
    comparison = SimpleNamespace(
        table=fits.assign(model=["logit", "latent_class", "funnel_no_het", "funnel"]),
        credit=fitted.credit[["channel", "credit", "value"]].assign(method="logit"),
        ad_types=fitted.ad_types[["ad_type", "credit"]].assign(method="logit"),
        calibration=pd.DataFrame({"users": 50, "predicted": rates, "observed": rates.round(1)}),
    )
    return gather(
        dataset,
        Settings(),
        paths=path_credit(
            dataset, Settings(methods=["first_touch", "last_touch", "linear", "markov"])
        ),
        selection=SimpleNamespace(
            states=len(stages) + 1,
            table=fits.assign(states=counts, chosen=counts == len(stages) + 1),
        ),
        comparison=comparison,
        diagnostics={
            "r_hat": 1.004,
            "effective_draws": 612.3,
            "divergences": 0,
            "raftery_lewis_draws": 3900,
            "draws": 1000,
            "chains": 4,
        },
        funnel=fitted,
        skipped={"ipw": "It needs withheld rows."},
        truth=pd.DataFrame({"channel": channels, "incremental": np.asarray(sizes) * 1.05}),
    )


def lift_tests(*tests):
    """The funnel's table for tests given as (channel, lift, standard error, the log's estimate)."""
    table = pd.DataFrame(tests, columns=["channel", "lift", "standard_error", "log"])
    table = table.assign(start="2024-03-11", end=None, share=0.5, result=table["lift"] + 1)
    for name, margin in (("log", 12), ("result", 5)):
        table[f"{name}_low"], table[f"{name}_high"] = table[name] - margin, table[name] + margin
    return table


def path_table_results(methods=None):
    table = pd.DataFrame(
        {
            "path": [
                ["search"],
                ["display", "search"],
                ["display"],
                ["email", "search"],
                ["email"],
            ],
            "conversions": [100, 60, 10, 30, 25],
            "nulls": [900, 240, 990, 170, 475],
            "value": np.nan,
        }
    )
    settings = Settings(methods=methods)
    ledger = Ledger()
    ledger.use("paths", "paths", len(table))
    dataset = Dataset(None, table, {}, ledger.quality(), "0" * 32)
    return gather(dataset, settings, paths=path_credit(dataset, settings))
