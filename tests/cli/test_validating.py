"""`validate` adds to a run without repeating it."""

import json

import pandas as pd

from tests.harness import RULES


def test_it_reuses_the_fit_and_reports_every_test(shop):
    out = shop.folder / "out"
    quick, credit = pd.read_csv(out / "validation.csv"), pd.read_csv(out / "credit.csv")
    assert quick["test"].str.startswith("placebo").all() and len(quick) == 4
    printed = shop.command("validate", "--config", "shop.toml")
    assert "posterior unchanged" in " ".join(printed.split())
    assert "We planted effects" in printed
    full = pd.read_csv(out / "validation.csv")
    assert {"planted", "halves", "placebo_interest"} < set(full["test"])
    assert json.loads((out / "summary.json").read_text())["validation"]["tests"] == len(full)
    assert "Ad with a planted effect" in (out / "report.html").read_text()
    assert pd.read_csv(out / "credit.csv")["incremental"].equals(credit["incremental"])


def test_it_says_why_nothing_could_be_tested(site):
    assert "Nothing could be tested. " in site.command("validate", "tiny.csv", *RULES)
    assert pd.read_csv(site.folder / "out/validation.csv").empty
