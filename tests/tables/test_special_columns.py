import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from shrinkage.tables import CsvWriter, read_table
from shrinkage.tables.survey import SpecialColumns


def batch(**columns):
    (only,) = read_table(pa.table(columns))
    return only


def test_rows_without_a_target_are_dropped():
    rows, y = SpecialColumns("y").targets(batch(y=["1", "NA", "3"], name=["a", "b", "c"]))
    assert (y.tolist(), rows.text("name"), rows.rows.tolist()) == ([1, 3], ["a", "c"], [1, 3])


def test_groups_do_not_depend_on_storage_or_batch():
    groups = batch(g=["020", "7", "20.0"]).groups("g")
    assert groups[0] == groups[2] == batch(g=[20]).groups("g")[0] != groups[1]
    assert len(set(batch(g=[2**60, 2**60 + 1]).groups("g"))) == 2


@pytest.mark.parametrize(
    ("reader", "cells"),
    [("weights", [1, -1]), ("weights", [1, None]), ("groups", ["a", ""]), ("times", [1, None])],
)
def test_unusable_cells_are_named(reader, cells):
    with pytest.raises(ValueError, match="row 2, column 'v'"):
        getattr(batch(v=cells), reader)("v")


def test_text_is_kept_as_typed(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n007,1\nNA,2\n 1.50,3\n")
    (rows,) = read_table(tmp_path / "t.csv")
    assert rows.text("a") == ["007", "NA", " 1.50"]


def test_output_holds_no_formula():
    stream = io.StringIO(newline="")
    texts = ["=1+1", " @x", "-2+3", "-2.5", "a\r=1", "007"]
    CsvWriter(stream, ["+name", "value"]).write([texts, np.array([0.1 + 0.2, -1, np.nan, 1, 2, 3])])
    stream.seek(0)
    names, values = zip(*csv.reader(stream), strict=True)
    assert names == ("'+name", "'=1+1", "' @x", "'-2+3", "-2.5", "a\r=1", "007")
    assert values[1:4] == ("0.30000000000000004", "-1.0", "")
