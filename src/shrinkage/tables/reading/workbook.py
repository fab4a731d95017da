"""Excel and OpenDocument workbooks, read whole."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.frames import cell_text
from shrinkage.tables.reading.header import make_header
from shrinkage.tables.reading.layout import SAMPLE_ROWS, find_header, refuse_units, without_blank_rows
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.parts import Loaded
from shrinkage.tables.reading.text import listed, quoted

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, options: ReadOptions) -> Loaded:
    from python_calamine import CalamineError, CalamineWorkbook

    origin, ods = repr(str(path)), path.suffix.lower() == ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose_sheet(book, options.sheet, origin, load_merged_cells=not ods)
        merges = list(_ods_merges(path, sheet.name) if ods else _excel_merges(sheet))
    except (CalamineError, ElementTree.ParseError) as error:
        raise OSError(error) from None
    rows = [[cell_text(cell, options) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    merges = [(top, bottom, j) for top, bottom, j in merges if top < len(rows) and j < len(rows[top])]
    for top, bottom, j in merges:
        for row in rows[top + 1 : bottom + 1]:  # a cell merged downward speaks for each of its rows
            row[j] = rows[top][j]
    start = find_header(rows[: SAMPLE_ROWS + (options.header_row or 0)], options.header_row, origin)
    names = rows[start - 1] if start else [""] * len(rows[0])
    # A name merged downward makes the header as tall as itself. The lowest name in each column counts.
    end = max([start, *(bottom + 1 for top, bottom, _ in merges if top < start)])
    for row in rows[start:end]:
        names = [lower or upper for upper, lower in zip(names, row, strict=True)]
    refuse_units(rows[end:], f"{origin}, row {end + 1}", options)
    used = [column for column in zip(names, *rows[end:], strict=True) if any(column)]
    header = replace(make_header([column[0] for column in used], origin), row=start)
    batch = Batch(header, [pa.array(column[1:], pa.string()) for column in used], np.arange(end, len(rows)) + 1)
    return Loaded.of(next(without_blank_rows([batch]), None) or batch.slice(slice(0)))


def _choose_sheet(book: Any, stated: str | None, origin: str, **loading: bool) -> Any:
    """The stated sheet, or else the only visible one that is more than notes."""
    from python_calamine import SheetVisibleEnum

    if stated is None:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [name for name in book.sheet_names if name.casefold() == stated.casefold()]):
        raise ValueError(f"{origin} has no sheet {quoted(stated)}; it has {listed(book.sheet_names)}.")
    sheets = [book.get_sheet_by_name(name, **loading) for name in names]
    sheets = [s for s in sheets if s.width > 1 and s.height > 1] or [s for s in sheets if s.height]
    if not sheets:
        raise ValueError(f"{origin} is empty.")
    if len(sheets) > 1:
        raise ValueError(f"{origin} has the sheets {listed([s.name for s in sheets])}; choose one with --sheet.")
    return sheets[0]


def _excel_merges(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """The top row, bottom row and first column of each merged cell, from 0."""
    return ((top, bottom, left) for (top, left), (bottom, _) in sheet.merged_cell_ranges)


def _ods_merges(path: Path, sheet: str) -> Iterator[tuple[int, int, int]]:
    """The same from an OpenDocument file's XML, since calamine does not give them."""
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        name, top = None, 0
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", _ODS + "table"):
                name = element.get(_ODS + "name")
            elif (event, element.tag) == ("end", _ODS + "table-row"):
                left = 0
                for cell in element if name == sheet else ():
                    if (height := int(cell.get(_ODS + "number-rows-spanned", 1))) > 1:
                        yield top, top + height - 1, left
                    left += int(cell.get(_ODS + "number-columns-repeated", 1))
                top += int(element.get(_ODS + "number-rows-repeated", 1)) * (name == sheet)
                element.clear()
