"""Numbers as people write them: decimal commas, grouped thousands and currency signs."""

import math
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attribution_dag.inputs import limits
from attribution_dag.inputs.cells.labels import Labels, read_labels
from attribution_dag.inputs.quality import listed
from attribution_dag.inputs.tables import Rows

NOTHING = {"", "-", "--", "–", "—", "na", "n/a", "nan", "null", "none", "\\n", "(not set)"}
SIGNS = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "円": "¥", "INR": "₹"}
CURRENCY = (
    r"[A-Z]{0,2}[$¢£¥\u20a0-\u20c0฿円元원]|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN"
    r"|CZK|HUF|RON|TRY|RUB|UAH|BRL|MXN|ZAR|SGD|HKD|KRW|AED|ILS|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?|руб\.?"
)
AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{CURRENCY})? ?(?P<inner>-?)"
    rf"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?|-) ?(?P<after>{CURRENCY}|%)?"
)
WRITTEN = {
    style: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}})"
        rf"(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?"
    )
    for style, mark, group in [("point", ".", ","), ("comma", ",", ".")]
}
YES_NO = dict.fromkeys(["yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "sí", "si"], 1.0)
YES_NO |= dict.fromkeys(["no", "n", "false", "f", "nein", "falsch", "non", "faux", *NOTHING], 0.0)


class Amount(NamedTuple):
    """A cell's number under each decimal mark that can read it."""

    readings: dict[str, float]
    unit: str = ""


def read_amounts(rows: Rows, *roles: str) -> dict[str, np.ndarray]:
    """Read those of the roles that are present. One column's decimal mark can settle another's."""
    present = [role for role in roles if role in rows.cells]
    points = rows.source.delimiter != ";" and rows.source.reading.settings.decimal != "comma"
    quick = {role: _plain_numbers(rows.cells[role], points) for role in present}
    amounts = {role: numbers for role, numbers in quick.items() if numbers is not None}
    if len(amounts) < len(present):
        written = [role for role in present if not _is_number(rows.cells[role].type)]
        texts = {role: read_labels(rows, role) for role in written}
        cells = {role: [parse_amount(t) for t in texts[role].names.to_pylist()] for role in written}
        elsewhere = _marks([cell for column in cells.values() for cell in column])
        amounts |= {
            role: _settle(rows, role, texts[role], cells[role], elsewhere) for role in written
        }
    for role, numbers in amounts.items():
        huge = (numbers >= limits.AMOUNT) | (numbers <= -limits.AMOUNT)
        rows.refuse(role, huge, "is too large to be an amount. Correct it, or empty the cell.")
        numbers += 0.0  # One zero and one NaN, whatever their signs, for the content hash.
        numbers[np.isnan(numbers)] = np.nan
    return amounts


def read_flags(rows: Rows, role: str, most: int = 1) -> np.ndarray:
    """Read yes and no as 1 and 0, and whole numbers up to `most`."""

    def count(text: str) -> float:
        word = unicodedata.normalize("NFKC", text).casefold()
        whole = re.fullmatch(r"([0-9]{1,9})([.,]00?)?", word)
        return float(whole[1]) if whole else YES_NO.get(word, math.inf)

    counts = read_labels(rows, role).each(count, np.float32(0))
    allowed = "1/0, yes/no or true/false" if most == 1 else f"a whole number up to {most:,}"
    rows.refuse(role, counts > most, f"does not say whether the row converts. Write {allowed}.")
    return counts.astype(np.int16)


def parse_amount(text: str) -> Amount:
    """Return no readings for what is not a number, and NaN for an empty cell."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).replace("−", "-").replace("’", "'")
    if text.casefold() in NOTHING:
        return Amount(dict.fromkeys(WRITTEN, math.nan))
    if bracketed := re.fullmatch(r"([^(]{0,4})\((.*)\)", text):  # Accountants' minus.
        text = f"-{bracketed[1]}{bracketed[2]}"
    found = AMOUNT.fullmatch(text) if len(text) < 100 else None
    if not found or (found["sign"] and found["inner"]):
        return Amount({})
    unit = found["after"] or found["before"] or ""
    digits = "0" if found["digits"] == "-" else found["digits"]  # Accountants' zero: "$ -".
    scale = (-1 if "-" in (found["sign"], found["inner"]) else 1) / (100 if unit == "%" else 1)
    readings = {}
    for style, pattern in WRITTEN.items():
        if (parts := pattern.fullmatch(digits)) and (parts[1] or parts[3]):
            whole = re.sub(r"\D", "", parts[1])
            readings[style] = scale * float(f"{whole}.{parts[3] or 0}{parts[4] or ''}")
    return Amount(readings, SIGNS.get(unit, unit))


def _is_number(kind: Any) -> bool:
    types = pa.types
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _plain_numbers(column: Any, points: bool) -> np.ndarray | None:
    """Cast a column that needs no interpreting, or return None."""
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast is off in the last digit.
    elif not _is_number(column.type):
        if not (points and pa.types.is_string(column.type)):
            return None
        column = pc.if_else(pc.equal(column, ""), None, column)
    try:
        return column.cast(pa.float64(), safe=False).to_numpy().copy()
    except pa.ArrowInvalid:
        return None


def _marks(cells: list[Amount]) -> set[str]:
    """Return the decimal marks that some cell proves."""
    return {next(iter(cell.readings)) for cell in cells if len(cell.readings) == 1}


def _settle(
    rows: Rows, role: str, texts: Labels, cells: list[Amount], elsewhere: set[str]
) -> np.ndarray:
    """Choose each cell's reading, and refuse where nothing shows which is meant."""
    share = role == "win_probability"
    unread = [not cell.readings or (cell.unit == "%" and not share) for cell in cells]
    rows.refuse(
        role, texts.spread(unread, False), "is not a number. Correct it, or empty the cell."
    )
    units = list(dict.fromkeys(cell.unit for cell in cells if cell.unit))
    if len(units) > 1:
        other = texts.spread([cell.unit == units[1] for cell in cells], False)
        rows.refuse(role, other, f"is one of several currencies, {listed(units)}. Convert to one.")
    source, marks = rows.source, _marks(cells)
    mark: str | None = source.reading.settings.decimal
    if len(marks) == 1 or (not mark and len(elsewhere) == 1):
        (mark,) = marks or elsewhere
    doubtful = [
        len(c.readings) == 2 and abs(c.readings["point"] - c.readings["comma"]) > 0 for c in cells
    ]
    if not mark and any(doubtful):
        commas = (texts.matching(".*,.*") & doubtful).any()
        english = units in (["$"], ["£"], ["¥"], ["₹"])
        usual = not units and (source.delimiter == "," or not (commas or source.delimiter == ";"))
        if elsewhere or not (english or usual):
            rows.refuse(
                role,
                texts.spread(doubtful, False),
                "is ambiguous: its mark could be decimal or separate thousands. Set input.decimal "
                'to "point" or "comma", whichever the file has before its cents.',
            )
        if commas:
            source.reading.ledger.note(
                "decimal",
                f"In {source.columns[role]!r}, commas were read as separating thousands. If they "
                "are decimal commas, those amounts are 1,000 times too large.",
                'For decimal commas, set input.decimal to "comma".',
            )
    chosen = [c.readings.get(mark or "point", next(iter(c.readings.values()))) for c in cells]
    return texts.spread(chosen, np.nan)


def refuse_mixed_currencies(rows: Rows, amounts: np.ndarray) -> None:
    """Stop before amounts in different currencies are added up."""
    if "currency" in rows.cells:
        currency = read_labels(rows, "currency")
        currency = currency.renamed(pc.utf8_upper(currency.names))
        named = (currency.codes >= 0) & (np.abs(amounts) > 0)
        rows.refuse(
            "currency",
            named & (currency.codes != currency.codes[named.argmax()]),
            "is not the currency of the rows before it. Convert the amounts to one currency; if "
            "they are converted already, pass --map currency=.",
        )
