"""Convert the first sheet of an Excel workbook to text."""

import csv
import re
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO, StringIO
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

from halx.errors import HalxError

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

UNCOMPUTED_FORMULA = "#FORMULA!"  # the placeholder for a formula that has no stored value
XML_SIZE_RATIO = 10  # the approximate size of a sheet's XML relative to the text that it holds


def read_worksheet_text(path: Path, content: bytes, max_text_bytes: int) -> str:
    """Return the first visible sheet of the xlsx `content` as tab-separated text.

    Raises if the sheet would be much larger than `max_text_bytes`. `path` names the file in errors.
    """
    text = StringIO()
    writer = csv.writer(text, delimiter="\t")
    max_xml_bytes = XML_SIZE_RATIO * max_text_bytes
    try:
        if sum(member.file_size for member in ZipFile(BytesIO(content)).infolist()) > max_xml_bytes:
            raise ValueError(f"it unpacks to more than {max_xml_bytes:,} bytes")
        value_rows = _iter_sheet_rows(content, data_only=True)
        formula_rows = _iter_sheet_rows(content, data_only=False)
        for value_row, formula_row in zip(value_rows, formula_rows, strict=True):
            writer.writerow(map(_format_cell, value_row, formula_row))
    except Exception as error:  # openpyxl propagates the exceptions of its ZIP and XML readers
        raise HalxError(f"{path}: cannot be read as an xlsx workbook ({error}). Save it as CSV.") from error
    return text.getvalue()


def _iter_sheet_rows(content: bytes, data_only: bool) -> Iterator[tuple[ReadOnlyCell, ...]]:
    """Iterate over the first visible sheet's rows. With `data_only`, formulas give their stored values."""
    from openpyxl import load_workbook

    workbook = load_workbook(BytesIO(content), read_only=True, data_only=data_only)
    sheet = next(sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
    sheet.reset_dimensions()  # some programs record wrong dimensions, which would hide rows
    return iter(sheet.rows)


def _format_cell(value_cell: ReadOnlyCell, formula_cell: ReadOnlyCell) -> str:
    """Return the text that a spreadsheet displays for `value_cell`. `formula_cell` is the same cell, unevaluated."""
    value = value_cell.value
    # A formula that evaluates to empty text also has the value None, but the data type "str".
    if value is None and formula_cell.data_type == "f" and value_cell.data_type != "str":
        return UNCOMPUTED_FORMULA
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        number_format = value_cell.number_format
        if number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        # With a format of zeros, a sheet displays the number 1 as the name 001.
        width = len(number_format) if re.fullmatch("0+", number_format) else 0
        return f"{value:.15g}".zfill(width)
    return "" if value is None else str(value)
