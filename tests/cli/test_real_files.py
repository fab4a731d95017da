"""Tables as people keep them, through both commands: the right value, or one sentence with the way out."""

import io
import json
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FILES = Path(__file__).parents[1] / "fixtures" / "tables"


@pytest.fixture(autouse=True)
def _files(shell, tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def fit(shell):
    def fitted(line):
        done = shell(f"fit {line} --model ols --json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    return fitted


@pytest.fixture
def predict(shell):
    def predicted(line):
        done = shell(f"predict {line}")
        assert done.code == 0, done.err
        return pd.read_csv(io.StringIO(done.out)).prediction

    return predicted


@pytest.fixture
def refusal(shell):
    def refused(line):
        done = shell(f"fit {line} --model ols")
        assert (done.code, done.err.count("\n")) == (1, 1)
        return done.err

    return refused


def others(file, *kept):
    return "--drop " + ",".join(pd.read_csv(file).columns.difference([*kept, "y", "z"]))


@pytest.mark.parametrize(
    ("name", "target", "right"), [("decimal_at_predict", "cost", [120, 45.5]), ("date_order_at_predict", "sales", [60])]
)
def test_predicting_keeps_the_spelling_of_the_fit(fit, predict, name, target, right):
    fit(f"{name}.csv --target {target} --out m.json")
    assert_allclose(predict(f"m.json {name}_new.csv"), right)
    pd.read_csv(f"{name}_new.csv", dtype=str).assign(**{target: right}).to_csv("test.csv", index=False, decimal=",")
    assert fit(f"{name}.csv --target {target} --test test.csv")["test_rmse"] < 1e-6


def test_a_code_in_a_predictor_becomes_a_missing_cell(fit, predict):
    found = fit("sentinel.csv --target use --out m.json")
    assert found["coefficients"]["temp"] == pytest.approx(2, abs=0.05)
    Path("new.csv").write_text("temp,note\n-999,a\n,b\n")
    first, second = predict("m.json new.csv")
    assert first == second
    assert abs(fit("sentinel.csv --target use --missing none")["coefficients"]["temp"]) < 0.01


def test_a_code_in_the_target_is_refused(fit, refusal):
    assert "--missing=-999" in refusal("sentinel.csv --target temp")
    found = fit("sentinel.csv --target temp --missing=-999")
    assert found["dropped_rows"] == (pd.read_csv("sentinel.csv").temp == -999).sum()
    assert found["coefficients"]["use"] == pytest.approx(0.5, abs=0.02)


def test_gaps_can_be_declared(fit, predict, refusal):
    assert "--missing" in refusal("stars.csv --target annual")
    found = fit("stars.csv --target annual --missing *** --out m.json")
    assert list(found["coefficients"]) == ["year", "spring", "spring is missing"]
    assert len(predict("m.json stars.csv")) == found["rows"] + found["dropped_rows"]


def test_two_digit_years_stay_in_one_run(fit):
    found = fit("two_digit_year.csv --target premium")
    assert found["coefficients"]["born"] == pytest.approx(-0.00548, abs=5e-5)
    assert "two-digit years" in found["notes"][0]


@pytest.mark.parametrize("column", ["two_units", "rupees", "thousands", "censored"])
def test_quantities_typed_as_text_are_refused(refusal, column):
    message = refusal(f"numbers_as_text.csv --target y {others('numbers_as_text.csv', column)}")
    assert f"column '{column}'" in message
    assert "--role" in message


@pytest.mark.parametrize(
    ("file", "column", "role", "rmse"),
    [("unread_dates.csv", column, "date", 1.2) for column in ("compact", "mon_yy", "mm_yyyy", "quarter")]
    + [("time_of_day.csv", "clock", "time", 0.6), ("time_of_day.csv", "stay", "duration", 0.6)],
)
def test_times_are_read_as_times(fit, file, column, role, rmse):
    found = fit(f"{file} --target y {others(file, column)}")
    assert found["roles"][column] == role
    assert found["cv_rmse"] < rmse


@pytest.mark.parametrize(
    "options", ["--role date=date --date-format %Y%m%d", "--role date=date", "--date-format %Y%m%d"]
)
def test_digits_can_be_dates(fit, predict, options):
    found = fit(f"yyyymmdd.csv --target y --out m.json {options}")
    assert found["coefficients"]["date"] == pytest.approx(1, abs=0.01)
    assert_allclose(predict("m.json yyyymmdd.csv"), pd.read_csv("yyyymmdd.csv").y, atol=4)


@pytest.mark.parametrize("column", ["version", "unit", "region"])
def test_a_chosen_category_keeps_its_levels_apart(fit, predict, column):
    fit(f"merged_levels.csv --target y --role {column}=category --out m.json {others('merged_levels.csv', column)}")
    typed = pd.read_csv("merged_levels.csv", dtype={column: str}, keep_default_na=False)
    assert_allclose(predict("m.json merged_levels.csv"), typed.groupby(column).y.transform("mean"), atol=1e-9)


def test_dollars_group_thousands_with_commas(fit):
    table = pd.read_csv("dollar_thousands.csv")
    prices = table.price.str.replace(r"\D", "", regex=True).astype(int)
    assert prices[0] == 22997
    found = fit("dollar_thousands.csv --target price")
    assert_allclose([found["coefficients"]["age"], found["intercept"]], np.polyfit(table.age, prices, 1))


def test_a_layout_is_named_by_its_error(fit, refusal):
    assert "--header-row 0" in refusal("no_header.csv --target 30.0")
    assert "--separator space" in refusal("whitespace.data --target y")
    spaced = fit("whitespace.data --target y --separator space")
    pd.read_csv("whitespace.data", sep=r"\s+").to_csv("plain.csv", index=False)
    assert spaced == fit("plain.csv --target y")


def test_a_file_without_names_loses_no_row(shell):
    done = shell("fit no_header.csv --header-row 0 --model ols --json --target", "(column 3)")
    assert json.loads(done.out)["rows"] == len(Path("no_header.csv").read_text().splitlines())


def test_every_output_says_what_was_left_out_or_changed(shell, fit):
    table = pd.read_csv("sentinel.csv")
    table = table.assign(unit=np.resize(["mW", "MW", "kW"], len(table)), billed=table.use * 1.19)
    table.loc[[3, 7], "use"] = np.nan
    table.to_csv("t.csv", index=False)
    found = fit("t.csv --target use")
    text = shell("fit t.csv --target use --model ols --report r.html").out
    for output in " ".join(found["notes"] + found["cautions"]), text, unescape(Path("r.html").read_text("utf-8")):
        said = " ".join(output.split())
        assert "no value for 'use': 2 rows (row 5, row 9)" in said
        assert "-999 lies far from the other values of 'temp'" in said
        assert "Levels of 'unit' are merged: 'MW' = 'mW'" in said or "'mW' = 'MW'" in said
        assert "'billed' all but equals the target" in said
