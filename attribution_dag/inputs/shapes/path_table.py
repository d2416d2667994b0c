"""Path tables: one row for each sequence of channels, with its totals."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attribution_dag.credit import BASELINE
from attribution_dag.inputs.cells.amounts import read_amounts, read_flags
from attribution_dag.inputs.cells.channels import check_count, one_spelling, spelling_key
from attribution_dag.inputs.cells.labels import Labels, read_labels
from attribution_dag.inputs.orders import warn_of_large_orders
from attribution_dag.inputs.roles import plain
from attribution_dag.inputs.shapes.summaries import drop_furniture, without_unlabelled_total
from attribution_dag.inputs.tables import Reading, Rows

BETWEEN = "\x1f"
SEPARATOR = r"-?>+|→"
# A step in quotes may hold ">", and so may a name such as "<Other>".
STEP = re.compile(
    rf"""\s*+(?:"((?:[^"]|"")*+)"\s*|'([^']*+)'\s*|((?:</?\w+>|(?!{SEPARATOR}).)*+))({SEPARATOR}|\Z)""",
    re.DOTALL,
)


def read_paths(tables: list[Rows], reading: Reading) -> pd.DataFrame:
    """Return each distinct path once, in sorted order, with its totals."""
    steps, lengths, totals = zip(*map(_path_rows, tables), strict=True)
    channels = Labels.join(steps)
    check_count(channels, tables[0].source.name, slack=4)
    channels = one_spelling(channels, "Channels", reading.ledger)
    check_count(channels, tables[0].source.name)
    offsets = np.append(0, np.cumsum(np.concatenate(lengths)))
    names = pa.LargeListArray.from_arrays(offsets, channels.names.take(channels.codes))
    table = pd.concat(totals, ignore_index=True).reindex(columns=["conversions", "nulls", "value"])
    table["path"] = pd.array(pc.binary_join(names, pa.scalar(BETWEEN, pa.large_string())), "str")
    reading.ledger.use("paths", "paths", len(table))
    # Sorting first makes the sums the same to the last digit in any row order.
    table = table.sort_values(["conversions", "nulls", "value"]).groupby("path").sum(min_count=1)
    given = [name for name in ("nulls", "value") if table[name].notna().any()]
    table[given] = table[given].fillna(0)
    value, orders = table[["value", "conversions"]].fillna(0).to_numpy().T
    warn_of_large_orders(value, orders, reading.ledger)
    shared = {name: name for name in channels.names.to_pylist()}
    paths = [[shared[step] for step in path.split(BETWEEN) if step] for path in table.index]
    table = table.reset_index(drop=True)
    table.insert(0, "path", pd.Series(paths, dtype=object))
    return table


def _path_rows(rows: Rows) -> tuple[Labels, np.ndarray, pd.DataFrame]:
    """Return all steps in a row, each path's length, and its totals."""
    if already_split := pa.types.is_nested(rows.cells["path"].type):
        joined = pc.binary_join(rows.cells["path"], BETWEEN)
        gaps = pc.and_(joined.is_null(), rows.cells["path"].is_valid()).to_numpy()
        rows.refuse("path", gaps, "has an empty step. Name the step, or remove it.")
        rows.cells["path"] = joined
    drop_furniture(rows, read_labels(rows, "path"))
    if plain(rows.source.columns["conversions"]) == "converted" and "nulls" not in rows.cells:
        flags = read_flags(rows, "conversions").astype(float)  # One row for each journey.
        totals = {"conversions": flags, "nulls": 1 - flags, **read_amounts(rows, "value")}
    else:
        totals = read_amounts(rows, "conversions", "nulls", "value")
    paths = read_labels(rows, "path")
    kept = without_unlabelled_total(rows, paths, totals["conversions"])
    paths, table = paths[kept], pd.DataFrame(totals)[kept]
    counts = table[[role for role in ("conversions", "nulls") if role in table]]
    rows.refuse(
        "conversions", counts.isna().all(axis=1).to_numpy(), "gives no count. Write one, or 0."
    )
    for role in counts:
        rows.refuse(role, (counts[role] < 0).to_numpy(), "is a negative count. Correct it.")
    table["conversions"] = table["conversions"].fillna(0)
    if "value" in table:
        unearned = (table["value"].abs() > 0) & (table["conversions"] == 0)
        rows.refuse(
            "value", unearned.to_numpy(), "is revenue without a conversion. Correct the row."
        )

    texts = paths.names if already_split else _with_one_separator(paths, rows)
    lists = pc.split_pattern(texts, BETWEEN).take(pa.array(paths.codes, mask=paths.codes < 0))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    most = rows.source.reading.settings.max_user_events
    problem = f"has more than {most:,} steps. Remove it, or raise input.max_user_events."
    rows.refuse("path", lengths > most, problem)
    steps = Labels.of(pa.chunked_array([lists.flatten()]))
    for key, problem in [
        ("", "has an empty step. Name the step, or remove the extra >."),
        (BASELINE, f"has a step named {BASELINE}, the row for what no ad caused. Rename it."),
    ]:
        bad = steps.spread([spelling_key(name) == key for name in steps.names.to_pylist()], True)
        if bad.any():
            raise rows.error(
                "path", np.repeat(np.arange(len(rows)), lengths)[bad.argmax()], problem
            )
    return steps, lengths, table


def _with_one_separator(paths: Labels, rows: Rows) -> Any:
    """Rewrite each distinct path with BETWEEN between its steps."""
    texts = pc.replace_substring_regex(paths.names, SEPARATOR, BETWEEN)
    if (marked := paths.matching(r"""(?s)\[.*\]|.*["'<].*""")).any():
        split = [BETWEEN.join(_steps(text)) for text in paths.names.filter(marked).to_pylist()]
        texts = pc.replace_with_mask(texts, pa.array(marked), pa.array(split, texts.type))
    if not pc.match_substring(texts, BETWEEN).true_count:
        other = paths.spread(paths.matching(r"""[^"']*[,;|].*"""), False)
        rows.refuse("path", other, "has no > between its steps. Write paths like search > email.")
    return texts


def _steps(path: str) -> list[str]:
    """Split a path that has quotes, or that is written as a list."""
    if re.fullmatch(r"""\[\s*["'].*\]""", path):
        steps = []  # Google Analytics writes ["Direct" × 2, "Email"].
        for double, single, times in re.findall(
            r"""(?:("(?:[^"\\]|\\.)*")|'([^']*)')(?: ?[×x] ?(\d{1,4}))?""", path
        ):
            try:
                steps += [
                    json.loads(double).encode(errors="replace").decode() if double else single
                ] * int(times or 1)
            except ValueError:
                return [""]
        return steps
    steps, at = [], 0
    while found := STEP.match(path, at):
        steps.append((found[1] or "").replace('""', '"') or found[2] or found[3] or "")
        if not found[4]:
            break
        at = found.end()
    return steps
