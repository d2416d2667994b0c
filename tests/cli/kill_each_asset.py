"""Runs the command again and again, each time killed one place further on, until it gets through.

An asset that stores a value is killed with that value half-written. Forking saves the imports.
"""

import os
import signal
import sys
from pathlib import Path

import mlflow
import mlflow.store.model_registry.sqlalchemy_store
import mlflow.store.tracking.sqlalchemy_store

import attribution_dag.funnel.scoring  # noqa: F401
from attribution_dag import pipeline, report
from attribution_dag.cli import main
from attribution_dag.cli.terminal import Terminal
from attribution_dag.stored import codec

STORE_NOTHING = ("data_quality", "experiments")


def die_after(owner, name, place):
    """Kill the process once `owner.name` has returned, but only once in each place."""
    original = getattr(owner, name)

    def dying(*arguments, **keywords):
        value = original(*arguments, **keywords)
        where = place(*arguments)
        if where and not (mark := Path("killed", where)).exists():
            mark.touch()
            print("killed in", where, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    setattr(owner, name, dying)


def announced(*arguments, sample=pipeline.posterior):
    print("fitting the posterior", flush=True)
    return sample(*arguments)


if __name__ == "__main__":
    Path("killed").mkdir()
    pipeline.posterior = announced
    die_after(codec, "write", lambda _, draft: draft.name == ".draft" and draft.parent.name)
    die_after(Terminal, "end", lambda _, asset, facts: asset in STORE_NOTHING and asset)
    die_after(report, "write_outputs", lambda *_: "outputs")
    die_after(mlflow.MlflowClient, "log_batch", lambda *_: "delivery")
    die_after(mlflow.MlflowClient, "create_model_version", lambda *_: "registered_model")
    while child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)
    main()
