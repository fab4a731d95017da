"""The report words and draws effects over the ranges that the data holds."""

import re

import numpy as np
import pandas as pd
import pytest
from report_pages import plots, report, section
from sales import curved

import shrinkage as sh
from shrinkage.display.sheet import ratio
from shrinkage.report.wording import Scale


def texts(page):
    return {element.text.strip() for plot in plots(page) for element in plot.iter() if element.text}


def test_terms_lead_and_a_wild_row_is_named_but_not_scored(tmp_path):
    frame = curved().replace({"west": "$5 to $9", "north": r"_$\x$"}).rename(columns={"age": "$a^$"})
    frame.loc[7, "y"] = 900
    model = sh.TableModel(cv=2).fit(frame, "y")
    page = report(model, frame, tmp_path / "r.html")
    assert "row 8 is left out" in section(page, "answer")
    assert "900" not in section(page, "worst")
    size, *ends = re.search(
        r"up and down, by as much as .(\S+) from (\S+) to ([\d.]+)", section(page, "influence")
    ).groups()
    assert float(size) == pytest.approx(8, abs=0.4)
    assert sorted(np.sin(np.array(ends, float))) == pytest.approx([-1, 1], abs=0.05)
    assert re.search(r"paid\|.*?\+[\d.]+ for yes", section(page, "influence"))
    assert {"$5 to $9", r"_$\x$", "$a^$", "no", "yes"} <= texts(page)
    assert f"{model.cv_rmse_:#.4g}" in section(page, "answer")
    assert f"additive kept | {model.cv_rmse_:#.4g}|" in section(page, "comparison")


def test_a_yearly_cycle_is_told_in_months(tmp_path):
    days = np.arange(0, 1100, 2)
    y = 50 - 9 * np.cos(2 * np.pi * days / 365.25) + np.random.default_rng(0).normal(size=len(days))
    frame = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "y": y})
    page = report(sh.TableModel(cv=2, pairs=0).fit(frame, "y"), frame, tmp_path / "r.html")
    assert "the yearly cycle of day" in section(page, "answer")
    assert re.search(r"around \d+ Ju(ne|ly) over \d+ (December|January)", section(page, "influence"))
    assert {"Jan", "Jul"} <= texts(page)
    held = sh.TableModel(sh.AdditiveRegression(linear="day"), cv=2).fit(frame.assign(y=y + days), "y")
    assert "from 2020-01 to 2023-01" in held.summary()


def test_three_classes_have_a_curve_each(tmp_path):
    frame = curved(200)[["dose", "y"]].assign(
        y=lambda each: np.where(each.y > 2, "up", np.where(each.y < -2, "down", "flat"))
    )
    page = report(sh.TableModel(sh.AdditiveClassifier(), cv=2).fit(frame, "y"), frame, tmp_path / "r.html")
    assert re.search("“(up|down)” against “(up|down)”", section(page, "influence"))
    assert "nan" not in section(page, "influence")


@pytest.mark.parametrize("model", [sh.Ridge(lam=1e-6), sh.AdditiveRegression(linear=["x"])], ids=["linear", "additive"])
def test_a_long_tail_does_not_set_the_step(model, tmp_path):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 5, 990), rng.uniform(5, 60, 10))
    frame = pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=1000)})
    text = section(report(sh.TableModel(model, cv=2).fit(frame, "y"), frame, tmp_path / "r.html"), "influence")
    assert "for 10 more" not in text
    assert re.search(r"\+9\.\d+ from 0\.\d+ to 4\.\d+", text)


def test_a_hump_is_told_in_two_parts(tmp_path):
    frame = curved()[["dose", "y"]].query("dose < 4.5")
    text = section(report(sh.TableModel(cv=2).fit(frame, "y"), frame, tmp_path / "r.html"), "influence")
    peak, fall = re.search(r"\+\S+ from \S+ to (\S+), then −(\S+) to 4", text).groups()
    assert (float(peak), float(fall)) == (pytest.approx(np.pi / 2, abs=0.3), pytest.approx(8, abs=1))


def test_a_ratio_near_one_keeps_its_digits():
    assert [ratio(value) for value in (1.000003, 0.99999992, 1, 2.34567)] == ["1.000003", "0.99999992", "1", "2.346"]
    assert Scale("y", False, ratio="odds ratio").effect(3e-9) == "×1.000000003"
    x = np.random.default_rng(0).normal(size=(200, 1))
    model = sh.LogisticRegression(lam=0.1).fit(1e6 * x, x[:, 0] > 0)
    assert model.summary().rows[1][-1].startswith("1.00000")
