"""The `attribution-dag` command. Each subcommand imports its work late, so `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from attribution_dag.errors import InputError, NotConverged

app = typer.Typer(
    help="How many conversions each marketing channel really caused.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings. Flags override them.")]
Map = Annotated[
    list[str] | None, Option("--map", metavar="ROLE=COLUMN", help="Name a column. Repeatable.")
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting. Repeatable.")
]
Conversions = Annotated[str | None, Option(metavar="FILE", help="A table of conversions.")]


@app.command("validate", help="Run, then test the estimator on this log in every way.")
@app.command()
def run(
    context: typer.Context,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="Events or paths. None: the demo.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Where to write.  [default: out]")
    ] = None,
    config: Config = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds every random choice.")] = None,
    preset: Annotated[str | None, Option(metavar="paper", help="The model as published.")] = None,
    methods: Annotated[str | None, Option(metavar="A,B", help="Only these methods.")] = None,
    columns: Map = None,
    conversions: Conversions = None,
    spend: Annotated[
        str | None, Option(metavar="FILE", help="A table of spend by channel.")
    ] = None,
    audience: Annotated[
        int | None, Option(metavar="N", help="Users reachable, silent ones included.")
    ] = None,
    assignments: Set = None,
    fresh: Annotated[bool, Option("--fresh", help="Fit again even if nothing changed.")] = False,
) -> None:
    """Attribute a campaign's conversions and write the report."""
    from attribution_dag.cli.running import run_campaign

    flags = _given(
        out=out,
        seed=seed,
        preset=preset,
        methods=methods and [name.strip().lower() for name in methods.split(",") if name.strip()],
        audience=audience,
        input=_given(files=files, map=_roles(columns), conversions=conversions, spend=spend),
    )
    # These two hold for this run alone, and are not remembered with the campaign.
    once = _given(
        reuse=False if fresh else None,
        validation="full" if context.info_name == "validate" else None,
    )
    run_campaign(config, _with(assignments, flags), once)


@app.command()
def ui(
    config: Annotated[
        list[Path] | None,
        Option(metavar="FILE.toml", help="A campaign. Repeatable. None: those run here before."),
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, metavar="N", help="Dagster's.")] = None,
    mlflow_port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="MLflow's.")
    ] = None,
) -> None:
    """Start Dagster and MLflow on loopback, and run the schedules and sensors."""
    from attribution_dag.cli.serving import serve

    serve(config or [], {"dagster": port, "mlflow": mlflow_port})


@app.command()
def simulate(
    world: Annotated[
        str, Argument(metavar="[WORLD]", help="A world, a DASS scenario or its TOML file.")
    ] = "random",
    users: Annotated[
        int | None, Option(min=1, metavar="N", help="[default: 20000; in DASS, 1000000]")
    ] = None,
    effect: Annotated[
        float | None, Option(metavar="X", help="The ads' effectiveness, in DASS.  [default: 1]")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("simulated"),
    parquet: Annotated[bool, Option("--parquet", help="Write the log as Parquet.")] = False,
    names: Annotated[bool, Option("--list", help="Describe the worlds and stop.")] = False,
) -> None:
    """Write a simulated event log and its true answers."""
    from attribution_dag.cli.simulating import list_worlds, write_simulation

    if names:
        list_worlds()
    else:
        write_simulation(world, users, effect, seed, out, parquet)


@app.command()
def score(
    files: Annotated[list[str], Argument(metavar="FILE...", help="The users' events so far.")],
    out: Annotated[
        Path, Option(metavar="PATH", help="A .csv or .parquet file, or a folder for scores.csv.")
    ] = Path("out"),
    config: Config = None,
    campaign: Annotated[
        str | None, Option(metavar="NAME", help="Whose model.  [default: the last one run]")
    ] = None,
    columns: Map = None,
    conversions: Conversions = None,
    assignments: Set = None,
) -> None:
    """Give each user's stage, chance to convert and next-ad lift, from the registered model."""
    from attribution_dag.cli.scoring import score_users

    source = _given(files=files, map=_roles(columns), conversions=conversions)
    score_users(config, _with(assignments, _given(campaign=campaign, input=source)), out)


@app.command()
def experiment(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write.  [default: the campaign's]")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Whose last run.")] = None,
    campaign: Annotated[
        str | None, Option(metavar="NAME", help="Whose last run.  [default: the last one run]")
    ] = None,
    channel: Annotated[
        str | None, Option(metavar="NAME", help="Whose steps to show.  [default: the first]")
    ] = None,
) -> None:
    """Say which test would settle the most money, and how to run it. Fits nothing."""
    from attribution_dag.cli.proposing import propose_tests

    propose_tests(config, _given(campaign=campaign), out, channel)


def main() -> None:
    """Run the command. What the user can mend ends in a message, not a traceback."""
    try:
        app()
    except InputError as error:
        _stop(error, 2)
    except NotConverged as error:
        _stop(error, 3)
    except OSError as error:
        _stop(f"{error}. Check the disk's free space and permissions, then run again.", 1)


def _stop(message: object, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [], {})}


def _with(assignments: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    from attribution_dag.configuration import assignment, combine

    return combine(*map(assignment, assignments or []), flags).model_dump(exclude_unset=True)


def _roles(pairs: list[str] | None) -> dict[str, str]:
    roles: dict[str, str] = {}
    for pair in pairs or []:
        role, equals, column = pair.partition("=")
        if not role or not equals:
            raise InputError(f"--map {pair!r} is not ROLE=COLUMN. Write it as in user_id=cookie.")
        if roles.setdefault(role.strip(), column) != column:
            raise InputError(
                f"--map names two columns for {role!r}. Keep one, or name the other's table, "
                f"as in conversions.{role}={column}."
            )
    return roles
