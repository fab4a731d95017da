"""A row of totals would pass for one enormous observation. It is known by its arithmetic."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from shrinkage.arrays import Floats
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.spelling import NUMBER

LAST_ROWS = 5  # where totals may stand, with averages or notes below them
COMPARED_ROWS = 100  # enough to show how large a column's ordinary values are
ROUNDING = 2e-3  # relative: a total may be rounded, or be the sum of values before they were
EXACT = 1e-9  # relative: only the error of adding floats
STANDS_OUT = 1.2  # times the largest ordinary value; a sum among the others is as likely to be chance
# With fewer terms than this a sum can be chance, as in 1, 2, 3, 6, unless the row is labelled as one.
FEWEST_TERMS, FEWEST_LABELLED_TERMS = 5, 2
AGREEING_SHARE = 0.25  # of the row's numbers, which must be sums or means; the rest may be ratios or labels
AGREEING_COLUMNS = 2  # for a subtotal, or a total among the other rows: with so many places to try, one can be chance
_LABEL = re.compile(r"(?i)total|\bsum|gesamt|\ball\b")


def refusing_totals(batches: Iterable[Batch], names: Sequence[str]) -> Iterator[Batch]:
    """The batches, unless a row holds the sums of its file's other rows in these columns, or a file ends in a subtotal.

    The error comes before the file's last batch.
    """
    for _, of_file in groupby(filter(len, batches), lambda batch: batch.header.origin):
        yield from _of_one_file(of_file, names)


def _of_one_file(batches: Iterator[Batch], names: Sequence[str]) -> Iterator[Batch]:
    last = next(batches)
    sums = _Sums(last, names)
    for batch in batches:
        yield last
        sums.add(last := batch)
    sums.refuse_totals()
    yield last


def _subtotal_terms(values: Floats, above: Floats) -> Iterator[Floats]:
    """The runs of rows, just above these values, that add up to them exactly."""
    sums = np.nancumsum(above[::-1], axis=0)
    agreeing = np.isclose(values, sums, EXACT, 0) & (values != 0)
    most = agreeing.sum(axis=1) >= np.count_nonzero(np.nan_to_num(values)) / 2
    # A yes, or a 1, equals the sum of any run that holds one other, so it is no evidence.
    telling = (agreeing & (values != 1)).sum(axis=1) >= AGREEING_COLUMNS
    return (above[-1 - k :] for k in np.flatnonzero(most & telling).tolist())


class _Sums:
    """Each numeric column's sum over a file, with the file's first row, its last ones and its largest."""

    def __init__(self, first: Batch, names: Sequence[str]) -> None:
        columns = dict(zip(names, first.unchecked(names), strict=True))
        self.names = [name for name, x in columns.items() if x[0] == x[0] or not np.isnan(x).all()]
        self.first, self.top = first, np.array([columns[name][0] for name in self.names])
        self.sums, self.rows = np.zeros(len(self.names)), 0
        self.tail, self.places = np.empty((0, len(self.names))), list[tuple[Batch, int]]()
        self.largest, self.largest_place = self.top, (first, 0)  # by the last column, which in a fit is the target
        self.add(first)

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, batch: Batch) -> None:
        if columns := batch.unchecked(self.names):
            self.rows += len(batch)
            if len(batch) <= COMPARED_ROWS:  # One call serves all the columns of a wide table.
                self.sums += np.nansum(last := np.array(columns), axis=1)
            else:
                self.sums += [total if (total := x.sum()) == total else np.nansum(x) for x in columns]
                last = np.array([x[-COMPARED_ROWS:] for x in columns])
            row = int(np.fmax(np.abs(columns[-1]), 0).argmax())
            if abs(columns[-1][row]) > np.fmax(abs(self.largest[-1]), 0):
                self.largest, self.largest_place = np.array([x[row] for x in columns]), (batch, row)
            self.tail = np.vstack([self.tail, last.T])[-COMPARED_ROWS:]
            self.places = [*self.places, *((batch, row) for row in range(len(batch))[-LAST_ROWS:])][-LAST_ROWS:]

    @np.errstate(over="ignore", invalid="ignore")
    def refuse_totals(self) -> None:
        for k, (batch, row) in enumerate(self.places, -len(self.places)):
            above = self.sums - np.nansum(self.tail[k:], axis=0)
            self._refuse(batch, row, self.tail[k], above, self.rows + k, self.tail[:k], "above")
            for terms in _subtotal_terms(self.tail[k], self.tail[:k]):
                self._refuse(batch, row, self.tail[k], np.nansum(terms, axis=0), len(terms), terms, "above")
        self._refuse(self.first, 0, self.top, self.sums - self.top, self.rows - 1, self.tail[1:], "below")
        rest = self.sums - self.largest
        if np.count_nonzero(np.isclose(self.largest, rest, ROUNDING, 0) & (rest != 0)) >= AGREEING_COLUMNS:
            others = self.tail[self.tail[:, -1] != self.largest[-1]]
            self._refuse(*self.largest_place, self.largest, rest, self.rows - 1, others, "around")

    def _refuse(
        self, batch: Batch, row: int, values: Floats, sums: Floats, count: int, others: Floats, side: str
    ) -> None:
        """`sums` is over `count` other rows, of which `others` are some."""
        # Beside subtotals, a grand total is half the sum of the others.
        summed = np.isclose(values, sums, ROUNDING, 0) | np.isclose(2 * values, sums, EXACT, 0)
        if not summed.any():
            return
        sizes = np.abs(np.nan_to_num(others))
        summed &= values != 0
        averaged = np.isclose(values * count, sums, ROUNDING, 0) & (values != 0)
        if (summed | averaged).sum() < AGREEING_SHARE * np.count_nonzero(np.nan_to_num(values)):
            return
        words = " ".join(column[row].as_py() or "" for column in batch.columns if pa.types.is_string(column.type))
        enough = np.count_nonzero(sizes, axis=0) >= (FEWEST_LABELLED_TERMS if _LABEL.search(words) else FEWEST_TERMS)
        for j in np.flatnonzero(summed & enough & (np.abs(values) > STANDS_OUT * sizes.max(axis=0, initial=0))):
            if next(batch.cells([self.names[j]])).kinds[row] == NUMBER:
                cell = batch.cell(self.names[j], row)
                raise ValueError(f"{cell} is the sum of the cells {side} it, so this is a row of totals; delete it.")
