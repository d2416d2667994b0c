"""The report as one offline page, and its key charts and tables on their own."""

import re
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from attribution_dag.answers.results import Results
from attribution_dag.report import words
from attribution_dag.report.sections import details
from attribution_dag.report.sections.answer import answer_section
from attribution_dag.report.sections.budget import budget_section
from attribution_dag.report.sections.changes import change_table
from attribution_dag.report.sections.checks import checks
from attribution_dag.report.sections.experiments import experiments_section
from attribution_dag.report.sections.lift_tests import lift_tests_section
from attribution_dag.report.sections.methods import method_table
from attribution_dag.report.sections.stages import stages_section
from attribution_dag.report.words import Cell, Rows, Table

NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def render(results: Results) -> str:
    """Return report.html."""
    return _draw(
        "page.html",
        results=results,
        summary=results.summary,
        answer=answer_section(results),
        budget=budget_section(results),
        experiments=experiments_section(results.experiments),
        lift_tests=lift_tests_section(results),
        stages=stages_section(results.funnel, results.summary["unknown"])
        if results.funnel
        else None,
        checks=checks(results),
        changes=change_table(results),
        methods=method_table(results) if len(results.credit) else None,
        appendix=[*details.paper_tables(results), details.run_table(results)],
    )


def charts(results: Results) -> dict[str, str]:
    """Return the key charts as SVG documents, under names that are the same in every run."""
    parts: dict[str, dict[str, Any]] = {}
    if (answer := answer_section(results)).rows:
        parts["channels"] = {"answer": answer}
    if results.funnel:
        stages = stages_section(results.funnel)
        parts["stages_over_time"] = {"plots": [stages.over_time]}
        if stages.flows:
            parts["funnel"] = {"stages": stages}
    if (budget := budget_section(results)) and budget.curves:
        parts["response_curves"] = {"plots": budget.curves[:6]}
    parts |= {check.name: {"plots": [check.plot]} for check in checks(results) if check.plot}
    return {name: _draw("chart.svg", **values) for name, values in parts.items()}


def tables(results: Results) -> dict[str, pd.DataFrame]:
    """Return the key tables as the page words them. Channel names are not escaped."""
    shown: dict[str, Table | None] = {}
    if rows := answer_section(results).rows:
        body: Rows = [[row.channel, *row.cells.values(), row.evidence] for row in rows]
        shown["channels"] = Table("", ["Channel", *rows[0].cells, "Evidence"], body)
    if budget := budget_section(results):
        shown |= {"returns": budget.returns, "budget": budget.plan}
    if tests := lift_tests_section(results):
        shown["lift_tests"] = tests.table
    verdicts: Rows = [
        [check.title, check.verdict, check.finding, check.remedy] for check in checks(results)
    ]
    shown["checks"] = Table("", ["Check", "Verdict", "Finding", "Remedy"], verdicts)
    return {
        name: pd.DataFrame(table.rows, columns=table.columns).map(one_line)
        for name, table in shown.items()
        if table
    }


def one_line(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell.text} ({cell.note})" if cell.note else cell.text


def _draw(template: str, **values: Any) -> str:
    return NOT_XML.sub("\ufffd", _templates().get_template(template).render(values))


@cache
def _templates() -> Environment:
    loader = PackageLoader("attribution_dag.report")
    templates = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "words": words,
        "style": lambda name: Markup(loader.get_source(templates, name)[0]),
    }
    templates.filters["wrapped"] = words.wrapped
    templates.tests["known"] = pd.notna
    return templates
