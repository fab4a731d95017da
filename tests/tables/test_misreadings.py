"""Each kind of table that could be misread in silence, beside its look-alikes that need no option."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shrinkage.tables import ReadOptions, read_table
from shrinkage.tabular.model import TableModel

ROWS = 300
RNG = np.random.default_rng(0)
COUNTS, NOISE = RNG.integers(1, 150, ROWS), RNG.normal(size=(2, ROWS)).round(2)
MOMENTS = pd.Timestamp("2015-01-01") + pd.to_timedelta(RNG.integers(0, 2000 * 86400, ROWS), "s")
SHOPS = pd.DataFrame({"shop": np.repeat(list("abcde"), 8), "z": COUNTS[:40] / 10, "y": COUNTS[40:80] + 100.5})


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learned(data, **options):
    if not isinstance(data, Path):
        text = data if isinstance(data, str) else data.to_csv(index=False)
        (data := Path("t.csv")).write_text(text, encoding="utf-8")
    model = TableModel(read_options=ReadOptions(**options))
    rows = model.read(data, "y")
    return rows, model.learn(rows)


def column(cells, **options):
    return learned(pd.DataFrame({"x": cells, "z": NOISE[0], "y": NOISE[1]}), **options)[1].columns[0]


def test_files_of_one_folder_share_one_spelling():
    Path("a.csv").write_text("x\ty\n25.000\t1\n1.250,5\t2\n")
    Path("b.csv").write_text("x\ty\n25.000\t3\n2.5\t4\n")
    with pytest.raises(ValueError, match=r"column 'x': '25\.000' can be read in two ways"):
        learned(Path())
    Path("b.csv").write_text("x\ty\n25.000\t3\n950\t4\n")
    assert [x for batch in read_table(Path()) for x in batch.numbers("x")] == [25000, 1250.5, 25000, 950]


def test_a_point_beside_whole_numbers_may_group_thousands():
    with pytest.raises(ValueError, match="--decimal"):
        learned("x,y\n950,1\n25.000,2\n1.200,3\n")
    assert learned("x,y\n950,1\n25.000,2\n1.200,3\n", decimal=",")[1].columns[0].high == 25000
    assert learned("x,y\n9.500,1\n25.000,2\n1.200,3\n")[1].columns[0].high == 25


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("gap", [1, 100])
def test_a_stray_quotation_mark_swallows_no_rows(separator, place, gap):
    rows = [["z", "y"], *([str(k), str(k % 7)] for k in range(200))]
    for k, row in enumerate(rows):
        row.insert(place, {0: "note", 50: '"great', 50 + gap: '5" disk'}.get(k, "fine"))
    with pytest.raises(ValueError, match=r"row 51.*quotation mark"):
        learned("\n".join(map(separator.join, rows)))


def total(rows, label=""):
    return pd.DataFrame({"shop": [label], "z": [round(rows.z.sum(), 6)], "y": [rows.y.sum()]})


TOTALS = {
    "labelled": [SHOPS, total(SHOPS, "Total sales")],
    "unlabelled": [SHOPS, total(SHOPS)],
    "rounded": [SHOPS, total(SHOPS).round()],
    "above a source": [SHOPS, total(SHOPS), pd.DataFrame({"shop": ["Source: our books"]})],
    "above many notes": [SHOPS, total(SHOPS), pd.DataFrame({"shop": ["A note"] * 9})],
    "first": [total(SHOPS), SHOPS],
    "among the rows": [SHOPS[:20], total(SHOPS, "World"), SHOPS[20:]],
    "subtotals": [part for _, shop in SHOPS.groupby("shop") for part in (shop, total(shop))],
}


@pytest.mark.parametrize("parts", TOTALS.values(), ids=TOTALS)
def test_totals_are_known_by_their_arithmetic(parts):
    with pytest.raises(ValueError, match="row of totals"):
        learned(pd.concat(parts))


def test_a_large_count_beside_a_yes_is_data():
    frame = pd.DataFrame(
        {"urban": ["no", "yes", "no", "no", "no", "yes"] * 2, "y": [2, 1, 2, 1, 1, 2, 2, 1, 1, 2, 1, 7]}
    )
    assert learned(frame)[0].count == 12


def test_a_large_row_called_total_is_data():
    assert learned(pd.concat([SHOPS, pd.DataFrame({"shop": ["Total"], "z": [90], "y": [2000]})]))[0].count == 41


@pytest.mark.parametrize("code", [-999, -200, -99.9, -999.25, -1111, -1, 999, 9999])
def test_repeated_lone_extremes_are_missing(code):
    values = 20 + 4 * NOISE[0]
    values[::15] = code
    found = column(values)
    assert found.has_missing
    assert_allclose(found.mean, values[values != code].mean())
    assert not column(values, missing="none").has_missing


@pytest.mark.parametrize(
    "values", [COUNTS % 3 - 1, np.minimum(COUNTS, 99), -200 + 10 * (COUNTS % 40), COUNTS % 2 * 999]
)
def test_the_end_of_a_scale_is_no_code(values):
    assert not column(values).has_missing


QUANTITIES = ["{} kg", "Rs. {}", "EGP {}", "${}K", "~{}", "{} ft 2 in", "2h {}m", "{} 1/2", "{}0-{}9", "Day {}"]


@pytest.mark.parametrize("form", QUANTITIES)
def test_quantities_are_no_category(form):
    with pytest.raises(ValueError, match=r"column 'x'.*--role"):
        column([form.format(k, k) for k in COUNTS])


@pytest.mark.parametrize("form", ["INV-{:05}", "R{}", "SW1 {}AB", "{:05}-1234", "E{}.9", "10.0.0.{}", "{:03}X", "#{}"])
def test_codes_need_no_option(form):
    assert column([form.format(k) for k in COUNTS]).role == "category"


@pytest.mark.parametrize(
    "form", ["%y-%m-%d", "%Y_%m_%d", "%Y%m%d_%H%M", "%d-%m-%Y %H.%M", "%b%y", "%a %b %d %H:%M:%S %Y", "%d. %m. %Y"]
)
def test_other_dates_are_refused_until_their_format_is_given(form):
    cells = MOMENTS.strftime(form)
    with pytest.raises(ValueError, match="--date-format"):
        column(cells)
    days = (pd.to_datetime(cells, format=form) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert_allclose(column(cells, date_format=form).mean, np.mean(days.to_numpy()))


@pytest.mark.parametrize("form", ["%b-%d", "%Hh%M", "%H.%M.%S"])
def test_other_times_are_refused(form):
    with pytest.raises(ValueError, match="column 'x'"):
        column(MOMENTS.strftime(form))


def test_a_last_cell_may_end_in_the_end_of_file_mark():
    assert learned("y,x\n1,2\n2,5\n4,6.5\x1a")[1].columns[0].high == 6.5


@pytest.mark.parametrize("copy", [lambda y: y + NOISE[0], lambda y: 0.3 * y - 4, np.log], ids=["near", "scaled", "log"])
def test_a_copy_of_the_target_gets_a_caution(copy):
    y = 10.0 + COUNTS
    rows, encoding = learned(pd.DataFrame({"x": copy(y), "honest": y + 10 * NOISE[1], "y": y}))
    (caution,) = rows.cautions(encoding)
    assert caution.startswith("'x' all but equals")
