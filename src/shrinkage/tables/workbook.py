"""Excel and OpenDocument workbooks, read whole."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.tables.batch import Batch, listed
from shrinkage.tables.cells import settle_styles
from shrinkage.tables.layout import SAMPLE_ROWS, find_header, make_header, refuse_totals, without_blank_rows
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.sources import Loaded, cell_text
from shrinkage.tables.spelling import shown


def read_workbook(path: Path, options: ReadOptions) -> Loaded:
    from python_calamine import CalamineError, CalamineWorkbook

    source = repr(str(path))
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose_sheet(book, options.sheet, source)
    except CalamineError as error:
        raise OSError(error) from None
    rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a cell merged downward speaks for each of its rows
            if left < len(row):
                row[left] = rows[top][left]
    at = find_header(rows[: SAMPLE_ROWS + (options.header_row or 0)], options.header_row, source)
    used = [column for column in zip(*rows[at:], strict=True) if any(column)]
    header = make_header([column[0] for column in used], source)
    columns = [pa.array(column[1:], pa.string()) for column in used]
    batch = Batch(header, columns, settle_styles(columns, options), np.arange(at + 1, len(rows)) + 1)
    batch = next(without_blank_rows([batch]), None) or batch.filter(np.zeros(len(batch), bool))
    refuse_totals(batch)
    return Loaded(batch)


def _choose_sheet(book: Any, stated: str | None, source: str) -> Any:
    """The stated sheet, or else the only visible one that is more than notes."""
    from python_calamine import SheetVisibleEnum

    if stated is None:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [name for name in book.sheet_names if name.casefold() == stated.casefold()]):
        raise ValueError(f"{source} has no sheet {shown(stated)}; it has {listed(book.sheet_names)}.")
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    sheets = [s for s in sheets if s.width > 1 and s.height > 1] or [s for s in sheets if s.height]
    if not sheets:
        raise ValueError(f"{source} is empty.")
    if len(sheets) > 1:
        raise ValueError(f"{source} has the sheets {listed([s.name for s in sheets])}; choose one with --sheet.")
    return sheets[0]
