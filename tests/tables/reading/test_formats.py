"""A real file of each format that the manual lists, and what is particular to each."""

from datetime import date, time, timedelta
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage.tables import read_table
from shrinkage.tabular.model import TableModel

FILES = Path(__file__).parents[2] / "fixtures" / "tables"
SOLD = [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 5)]
SALES = pd.DataFrame({"city": ["Zürich", "Bern", "Bern"], "price": [1234.5, 20, None], "sold": SOLD})


def assert_sales(path):
    (batch,) = read_table(path)
    assert batch.header.names == tuple(SALES)
    assert batch.text("city") == list(SALES.city)
    assert_array_equal(batch.numbers("price"), SALES.price)
    assert_array_equal(batch.times("sold"), np.array(SOLD, "datetime64[D]").astype(float))


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def encoding_of(path):
    model = TableModel()
    return model.learn(model.read(path, "y"))


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_stored_workbooks(suffix):
    """In the .xls and the .ods, the two cells of Bern are merged."""
    assert_sales(FILES / f"sales.{suffix}")


@pytest.mark.parametrize("suffix", ["xlsx", "xlsm"])
def test_written_workbooks(suffix, tmp_path):
    assert_sales(workbook(tmp_path / f"t.{suffix}", [list(SALES), *SALES.replace(np.nan, None).to_numpy().tolist()]))


@pytest.mark.parametrize(("suffix", "codec"), [("", None), (".gz", "gzip"), (".bz2", "bz2"), (".zst", "zstd")])
@pytest.mark.parametrize(("kind", "separator"), [("csv", ","), ("tsv", "\t"), ("txt", ";")])
def test_text(kind, separator, suffix, codec, tmp_path):
    with pa.output_stream(path := tmp_path / f"t.{kind}{suffix}", compression=codec) as stream:
        stream.write(SALES.to_csv(index=False, sep=separator).encode())
    assert_sales(path)


def test_parquet(tmp_path):
    SALES.to_parquet(tmp_path / "t.parquet")
    assert_sales(tmp_path / "t.parquet")


def test_a_header_merged_downward(tmp_path):
    rows = [["city", "Sale", None], [None, "price", "sold"], *SALES.replace(np.nan, None).to_numpy().tolist()]
    assert_sales(workbook(tmp_path / "t.xlsx", rows, "A1:A2", "B1:C1"))


def test_excel_durations_and_times(tmp_path):
    rows = [[timedelta(hours=7 * k, minutes=5), time(k, 30), k] for k in range(8)]
    path = workbook(tmp_path / "t.xlsx", [["stay", "clock", "y"], *rows])
    encoding, k = encoding_of(path), np.arange(8)
    assert [column.role for column in encoding.columns] == ["duration", "time"]
    assert_allclose(encoding.transform(*read_table(path)), np.column_stack([(7 * k + 5 / 60) / 24, k + 0.5]))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partition_folders(kind, tmp_path):
    cities = ["New York", "a/b=c", None, "Zürich"]
    data = pa.table({"city": cities, "x": range(4), "y": range(4)})
    pyarrow.dataset.write_dataset(data, tmp_path, format=kind, partitioning=["city"], partitioning_flavor="hive")
    found = {}
    for batch in read_table(tmp_path):
        (code,), labels = batch.levels("city")
        found[int(*batch.numbers("x"))] = labels[code]
    assert found == dict(enumerate(cities))


@pytest.mark.parametrize("name", [None, "rank"])
@pytest.mark.parametrize(
    "library", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)], ids=["pandas", "dask"]
)
def test_a_stored_index_is_a_column_only_if_named(library, name, tmp_path):
    frame = pd.DataFrame({"x": [3.0, 1, 2, 5], "y": [1.0, 2, 3, 4]}, pd.Index([2, 5, 7, 20], name=name))
    library(frame).to_parquet(tmp_path / "t.parquet")
    assert encoding_of(tmp_path / "t.parquet").outputs.names == ("x", *filter(None, [name]))


def test_repeated_parquet_names_are_read_as_in_csv(tmp_path):
    columns = [[1, 2], [3, 4], [5, 6], [7, 8]]
    pq.write_table(pa.table(columns, names=["a", "x", "y", "a"]), tmp_path / "t.parquet")
    (batch,) = read_table(tmp_path / "t.parquet")
    assert [batch.numbers(name).tolist() for name in ("a", "x", "y", "a (2)")] == columns


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="Arrow has a JSON type from version 19")
def test_a_json_column_is_text(tmp_path):
    notes = pa.array(['{"a": 1}', '{"b": 2}'] * 3, pa.json_())
    pq.write_table(pa.table({"notes": notes, "y": range(6)}), tmp_path / "t.parquet")
    assert encoding_of(tmp_path / "t.parquet").columns[0].role == "category"
