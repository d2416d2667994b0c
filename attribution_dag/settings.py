"""The one settings model behind the TOML file, the flags and the Dagster launchpad."""

from datetime import date
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from attribution_dag.methods import METHODS


class Section(BaseModel):
    """Refuses unknown names, so a misspelt setting is never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class InputSettings(Section):
    """Where the data is and how to read it."""

    files: list[str] = Field([], description="Files or globs. None means the demo campaign.")
    map: dict[str, str] = Field({}, description="Role to column name.")
    conversions: str | None = Field(None, description="A separate table of conversions.")
    spend: str | None = Field(None, description="A table of spend by channel.")
    query: str | None = Field(None, description="SQL that gives the events, in place of files.")
    conversions_query: str | None = Field(None, description="SQL that gives the conversions.")
    spend_query: str | None = Field(None, description="SQL that gives the spend.")
    database_url_env: str = Field(
        "ATTRIBUTION_DAG_DATABASE_URL",
        description="The name of the environment variable that holds the SQLAlchemy URL.",
    )
    paid: list[str] = Field([], description="Channels that are ads, whatever their names say.")
    unpaid: list[str] = Field([], description="Channels whose arrivals are visits, not ads.")
    events: dict[str, str] = Field({}, description="Your event names to ours, or to 'ignore'.")
    timezone: str | None = Field(None, description="Zone of times that name none. Default UTC.")
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read 01/02/2024 where the column does not show it."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="How to read 1.234 and 1,234 where the column does not show it."
    )
    encoding: str | None = Field(None, description="Of text files, such as cp1250.")
    start: str | None = Field(None, description="First day to use, such as 2024-01-01.")
    end: str | None = Field(None, description="Last day to use.")
    window_days: float | None = Field(
        None, gt=0, le=36_500, description="Use only this many days, up to the newest event."
    )
    deduplicate: bool = Field(True, description="Count a user's transaction id once.")
    max_user_events: int = Field(10_000, gt=0, description="A user with more is taken for a bot.")


class PathSettings(Section):
    """The methods that work on paths."""

    lookback_days: float | None = Field(None, gt=0, description="Older touches earn nothing.")
    half_life_days: float = Field(7.0, gt=0, description="Time decay halves credit this often.")
    end_share: float = Field(0.4, gt=0, le=0.5, description="Position's share for each end.")
    markov_order: int = Field(1, ge=1, le=5, description="Touches that the chain remembers.")


class LiftTest(Section):
    """An experiment's answer for one channel, on some or all of the log's dates and users."""

    channel: str
    lift: float = Field(description="Conversions lost without the channel.")
    standard_error: float = Field(gt=0)
    start: str | None = Field(None, description="First day whose conversions it counted.")
    end: str | None = Field(None, description="Last day whose conversions it counted.")
    share: float = Field(1.0, gt=0, le=1, description="Share of the users that the lift is for.")

    @field_validator("start", "end", mode="before")
    @classmethod
    def _as_day(cls, given: object, others: ValidationInfo) -> str | None:
        """Keep days as text, which every store and the launchpad can hold."""
        if given is None:
            return None
        try:
            day = date.fromisoformat(str(given).removesuffix(" 00:00:00")).isoformat()
        except ValueError:
            raise ValueError("Write a day, such as 2024-03-01") from None
        if day < (others.data.get("start") or day):
            raise ValueError(f"The test cannot end before its start, {others.data['start']}")
        return day


Kind = Literal["brand_search", "generic_search", "affiliate", "retargeting", "prospecting"]


class ChannelSettings(Section):
    """What you know about one channel, and its log does not show."""

    kind: Kind | None = Field(None, description="Sets the prior for what the log cannot tell.")


class FunnelSettings(Section):
    """The hidden Markov funnel. Whatever is left empty is chosen from the data."""

    states: list[int] = Field([2, 3, 4, 5], description="State counts to try, with 'converted'.")
    validation_share: float = Field(0.25, gt=0, lt=1, description="Share of users held out.")
    chains: int = Field(4, ge=2, le=64)
    draws: int = Field(200, ge=10, le=100_000, description="Per chain, before sampling longer.")
    period_days: float | None = Field(None, gt=0, description="Longest step of the calendar.")
    half_life_days: float | None = Field(None, gt=0, description="How slowly an ad fades.")
    lift_tests: list[LiftTest] = Field([], description="Experiments that the answer must honour.")


class RefitSettings(Section):
    """When the campaign runs by itself, while `attribution-dag ui` is up."""

    cron: str | None = Field(None, description="A schedule, such as '0 6 * * 1'.")
    timezone: str = Field("UTC", description="The schedule's time zone, such as 'Europe/Paris'.")
    watch: bool = Field(False, description="Run when the input files change.")
    quiet_seconds: float = Field(60, gt=0, description="A file unchanged this long is complete.")


if TYPE_CHECKING:
    Method = str  # A type checker cannot read names that are listed only when the code runs.
else:
    Method = Literal[tuple(METHODS)]


class Settings(Section):
    """Everything about a run."""

    campaign: str | None = Field(
        None,
        pattern=r"^[a-z0-9_]{1,64}$",
        description="Names the storage, MLflow experiment and model: a-z, 0-9 and _.",
    )
    out: str | None = Field(None, description="The folder for the report and the data files.")
    reuse: bool = Field(True, description="Keep stored results if data and settings are the same.")
    seed: int = Field(0, ge=0)
    preset: Literal["default", "paper"] = "default"
    methods: list[Method] | None = Field(None, description="Only these methods. Empty means all.")
    validation: Literal["quick", "full"] = Field(
        "quick", description="Test the estimator on this log by a few placebos, or in every way."
    )
    audience: int | None = Field(None, gt=0, description="Users reachable, silent ones included.")
    input: InputSettings = InputSettings()
    paths: PathSettings = PathSettings()
    funnel: FunnelSettings = FunnelSettings()
    channels: dict[str, ChannelSettings] = Field({}, description="By the channel's name.")
    refit: RefitSettings = RefitSettings()
