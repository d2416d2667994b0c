"""What a run hands to people: the page, its charts and tables, and the data files."""

from attribution_dag.report.files import write_csv, write_outputs
from attribution_dag.report.instructions import instructions
from attribution_dag.report.page import charts, tables
from attribution_dag.report.sections.checks import checks, findings

__all__ = ["charts", "checks", "findings", "instructions", "tables", "write_csv", "write_outputs"]
