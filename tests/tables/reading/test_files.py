"""A file as people save it gives the clean file's cells, or a message that names the cause."""

import gzip
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage.tables import ReadOptions, limits, read_table
from shrinkage.tables.reading import delimited, layout, table

CLEAN = "city,price,sold\nZürich,1234.5,2024-01-31\nBern,20,2024-02-01\nBern,,2023-12-05\n"
COLUMNS = {
    "city": ["Zürich", "Bern", "Bern"],
    "price": [1234.5, 20, None],
    "sold": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 5)],
}
SEMICOLONS = CLEAN.replace(",", ";")
SAVINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal comma": SEMICOLONS.replace("1234.5", "1234,5"),
    "thousands point": SEMICOLONS.replace("1234.5", "1.234,50 €"),
    "thousands space": SEMICOLONS.replace("1234.5", "1\u00a0234,5"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": CLEAN.replace("\nBern,20", "\n\n  \n,,\nBern,20") + "\n,,\n",
    "title": "Sales, by city\nExported today\nBy us\n\n" + CLEAN,
    "padded title": 'Sales,,\n"two\nlines",,\n,,\n' + CLEAN,
    "group names": "place,deal,\n" + CLEAN,
    "capitals": CLEAN.replace("city,price", "CITY,Price"),
    "trailing separator": CLEAN.replace("\n", ",\n").replace("sold,", "sold"),
    "n/a": CLEAN.replace(",,", ",#N/A,"),
    "none": CLEAN.replace(",,", ",None,"),
    "separate accent": CLEAN.replace("ü", "u\u0308"),
    "day first": "city,price,sold\nZürich,1234.5,31/01/2024\nBern,20,1/2/24\nBern,,05/12/2023 00:00\n",
    "month first": "city,price,sold\nZürich,1234.5,1/31/2024\nBern,20,2/1/2024\nBern,,12/5/2023 12:00 AM\n",
    "month names": 'city,price,sold\nZürich,1234.5,31-Jan-24\nBern,20,"February 1, 2024"\nBern,,5.12.2023\n',
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def assert_clean(data, **options):
    (batch,) = read_table(data, ReadOptions(**options))
    codes, labels = batch.levels("city")
    assert [labels[code] for code in codes] == COLUMNS["city"]
    assert_array_equal(batch.numbers("price"), [1234.5, 20, np.nan])
    assert_array_equal(batch.times("sold"), [(day - date(1970, 1, 1)).days for day in COLUMNS["sold"]])


def column(path, name="x", **options):
    return np.concatenate([batch.numbers(name) for batch in read_table(path, ReadOptions(**options))])


@pytest.mark.parametrize("saving", SAVINGS)
def test_resaved_files_read_alike(saved, saving):
    assert_clean(saved(SAVINGS[saving]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames(frame):
    assert_clean(frame(COLUMNS, strict=False) if frame in (pl.DataFrame, pl.LazyFrame) else frame(COLUMNS))


def test_pandas_oddities():
    frame = pd.DataFrame({0: [1, "2", None], "c": pd.Categorical(["a", None, "b"])}, index=[7, 3, 5])
    (batch,) = read_table(frame)
    assert_array_equal(batch.numbers("0"), [1, 2, np.nan])
    assert batch.text("c") == ["a", "", "b"]


def test_parquet_and_gzip(tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "t.parquet")
    assert_clean(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(tmp_path / "t.csv.gz")


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in [["Sales"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        book.active.append([None, *row])
    book.active.merge_cells("B5:B6")
    book.create_sheet("Notes").append(["hello"])
    book.save(path)
    assert_clean(path)
    book["Notes"].append([1, 2])
    book.save(path)
    with pytest.raises(ValueError, match=r"'Sheet', 'Notes'.*--sheet"):
        read_table(path)
    assert_clean(path, sheet="sheet")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12.5%", 0.125),
        ("($1,200.00)", -1200),
        ("-$5", -5),
        ("−3", -3),
        ("1'234'567", 1234567),
        ("12,34,567", 1234567),
        ("1.5E+03", 1500),
        ("１２", 12),
    ],
)
def test_numbers_as_spreadsheets_show_them(saved, text, value):
    assert_allclose(column(saved(f'x,y\n"{text}",1\n')), [value])


def test_other_cells_settle_an_ambiguous_number(saved):
    assert_array_equal(column(saved("x;y\n1.234;0,5\n")), [1234])
    assert_array_equal(column(saved("x;y\n1.234;0.5\n")), [1.234])
    assert_array_equal(column(saved('x,y\n"1,234",0.5\n')), [1234])
    path = saved("x;y\n7;1\n1.234;2\n")
    with pytest.raises(ValueError, match=r"row 3, column 'x': '1.234'.*--decimal"):
        column(path)
    assert_array_equal(column(path, decimal=","), [7, 1234])


def test_ambiguous_dates(saved):
    path = saved("x,y\n01/02/1970,1\n")
    with pytest.raises(ValueError, match=r"row 2, column 'x': '01/02/1970'.*--date-format"):
        next(iter(read_table(path))).times("x")
    (batch,) = read_table(path, ReadOptions(date_format="%d/%m/%Y"))
    assert batch.times("x").tolist() == [31]


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", "row 2, column 'city'"), ("utf-16", "row 1")])
def test_wrong_encoding(saved, encoding, place):
    path = saved(CLEAN, encoding=encoding)
    with pytest.raises(ValueError, match=f"{place}.*--encoding"):
        read_table(path)
    assert_clean(path, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells"),
        ("x,y\n1,2\n3,4\n5", "row 4 has 1 cell"),
        ("x,y\n1,2,5\n3,4,5\n", "row 2 has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "row 3 opens a quotation mark"),
        ("Title\n\nx,y\n1,2\n \n\noops,3\n", "row 7, column 'x': 'oops'"),
        ("x,y\n1,2\ninf,3\n", "row 3, column 'x': 'inf'"),
        ("x,y\n1,2\n\x1b[2J,3\n", r"'\\x1b\[2J'"),
        ("xx,y\n1,2\n", "no column 'x'; did you mean 'xx'"),
    ],
)
def test_refusals_name_the_place(saved, text, message):
    with pytest.raises(ValueError, match=message):
        column(saved(text))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("\ta\tb\n1\t2\t3\n", ("(column 1)", "a", "b")),
        ("a\tb\n1\t2\t3\n2\t2\t3\n", ("(column 1)", "a", "b")),
        (",a\n1,2\n2,5\n", ("(column 1)", "a")),
        ("a,a,a (2)\n1,2,3\n", ("a", "a (3)", "a (2)")),
        ("900,902\n1,2\n", ("900", "902")),
        ("a,b\nx,y\n\nz,w\n", ("a", "b")),
        ("a,b\noops,y\n1,w\n2,w\n", ("a", "b")),
        ("a\n1\n", ("a",)),
        ("a,b", ("a", "b")),
    ],
)
def test_column_names(saved, text, names):
    assert read_table(saved(text)).columns == names


def test_folders_and_patterns(saved, tmp_path):
    saved("x,y\n1,2\n", "a.csv")
    saved("Y;X\n4;3\n", "b.csv")
    saved("", "_SUCCESS")
    assert column(tmp_path).tolist() == column(tmp_path / "*.csv").tolist() == [1, 3]
    for name, text in [("c.csv", "x\n1\n"), ("c.csv", "x,y,z\n1,2,3\n"), ("c.parquet", "damaged")]:
        path = saved(text, name)
        with pytest.raises(ValueError, match=name):
            read_table(tmp_path)
        path.unlink()


def test_partitioned_parquet(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "year": [2023, 2024]}), tmp_path, ["year"])
    assert column(tmp_path, "year").tolist() == [2023, 2024]


def test_streaming_can_be_repeated(saved, monkeypatch):
    monkeypatch.setattr(table, "HELD_CELLS", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    streamed = read_table(saved("x,y\n" + "".join(f"{i},a\n" for i in range(10 * layout.SAMPLE_ROWS))))
    for _ in range(2):
        batches = list(streamed)
        assert len(batches) > 3
        assert_array_equal(np.concatenate([b.numbers("x") for b in batches]), np.arange(1000))
        assert_array_equal(np.concatenate([b.rows for b in batches]), np.arange(1000) + 2)


def test_too_many_columns(saved):
    with pytest.raises(ValueError, match="limit of 100,000"):
        read_table(saved(",".join(["a"] * (limits.MAX_COLUMNS + 1))))


@pytest.mark.parametrize(
    "option", [{"encoding": "nope"}, {"separator": "ab"}, {"decimal": ";"}, {"date_format": "dd/mm"}]
)
def test_bad_options(option):
    with pytest.raises(ValueError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_one_column_of_decimal_commas(saved):
    assert column(saved("x\n1,5\n2,25\n3\n")).tolist() == [1.5, 2.25, 3]


def test_a_very_long_cell_hides_no_rows(saved):
    assert column(saved(f'x,y\n1,"{"a" * 200_000}"\n2,b\n')).tolist() == [1, 2]


def test_another_format_is_named(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "t.csv.zip")
    with pytest.raises(ValueError, match=r"is a \.zip file"):
        read_table(tmp_path / "t.csv.zip")


def test_a_lone_column_keeps_missing_cells_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    (tmp_path / "t.csv").write_text("x\n1\n" + "\n" * 300 + "2\n" + "\n" * 300)
    cells = [cell for batch in read_table(tmp_path / "t.csv") for cell in batch.text("x")]
    assert cells == ["1", *[""] * 300, "2"]
