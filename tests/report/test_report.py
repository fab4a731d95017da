"""The report says what is true of held-out rows, for every kind of fit, and shows in a browser."""

import re

import numpy as np
import pandas as pd
import pytest
from browser import CHROMIUM, measure
from report_pages import plots, report, section
from saved_models import fitted, houses
from sklearn.tree import DecisionTreeRegressor

import shrinkage as sh
from shrinkage.report import diagnostics, write_report
from shrinkage.tables import read_table

SECTIONS = ["answer", "influence", "errors", "coverage", "worst", "comparison", "tuning", "columns"]
MARKUP = ["<script>alert(1)</script>", '"><marquee>{{ 7*7 }}', r"$\frac{1}$ & 東京", "bell\x07", "long" * 60]


def line(n, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(0, 10, n), "idle": rng.normal(size=n)})
    return frame.assign(y=100 + 3 * frame["x"] + noise * rng.normal(size=n))


@pytest.mark.parametrize(
    ("model", "given", "pictures"),
    [
        (sh.TableModel(sh.Ridge(), log_target=True), {"sample_weight": "floor"}, 4),
        (sh.TableModel(sh.Lasso(lam=100.0), drop="id"), {"time": "sold"}, 2),
        (sh.TableModel(sh.LeastSquares(), expand={"area": "legendre:2", "age": "bins:2"}), {"groups": "floor"}, 2),
        (sh.TableModel(sh.BayesianRegression()), {}, 2),
        (sh.TableModel(sh.BestSubset()), {}, 4),
        (sh.TableModel(sh.Stack([sh.Ridge(), sh.ElasticNet()], cv=3)), {}, 4),
        (sh.TableModel(DecisionTreeRegressor(random_state=0), cv=3), {}, 2),
    ],
    ids=["ridge", "time", "groups", "bayesian", "subset", "stack", "tree"],
)
def test_every_kind_of_fit(model, given, pictures, tmp_path):
    frame = houses(80)
    page = report(model.fit(frame, "price", **given), frame, tmp_path / "r.html", test=houses(20, seed=1))
    assert re.findall(r'<(?:section|header) id="(\w+)"', page) == [
        *SECTIONS[:2],
        *["coefficients"] * isinstance(model.model, sh.LeastSquares),
        *SECTIONS[2:],
    ]
    assert len(plots(page)) == pictures
    assert all(f"<dt>{name}</dt>" in page for name in frame.columns)
    assert not re.search(r"\b(nan|None|inf)\b", " ".join(section(page, name) for name in SECTIONS))
    assert "test RMSE, 20 rows" in page


@pytest.mark.parametrize(("n", "noise"), [(1, 1.0), (4, 1.0), (30, 0.0)])
def test_tiny_and_perfect_fits(n, noise, tmp_path):
    frame = line(n, noise=noise)
    model = sh.TableModel(sh.LeastSquares(), roles={"x": "number"}).fit(frame, "y")
    assert ("could not be checked" in report(model, frame, tmp_path / "r.html")) == (n == 1)


def test_the_comparison_is_shown_from_a_loaded_model_too(tmp_path):
    model = fitted("TableModel-compared")[0]
    model.save(tmp_path / "m.json")
    text = section(report(sh.load(tmp_path / "m.json"), houses(), tmp_path / "r.html"), "comparison")
    assert f"{model.comparison_.recommended} kept" in text
    assert all(row.name in text for row in model.comparison_)


def test_the_numbers_are_the_truth(tmp_path):
    frame = line(4000).assign(id=[f"R{k}" for k in range(4000)])
    frame.loc[1234, "y"] += 9
    model = sh.TableModel(sh.LeastSquares()).fit(frame, "y")
    page = report(model, frame, tmp_path / "r.html")
    typical = float(re.search(r"to within ([\d.]+)\.", section(page, "answer"))[1])
    assert typical == pytest.approx(0.6745, abs=0.03)  # the median size of a standard normal
    name, size, effect = re.search(
        r"Effect\| (\w+)\| ([\d.]+)\| \| \+([\d.]+) for 1 more", section(page, "influence")
    ).groups()
    assert (name, float(size), float(effect)) == (
        "x",
        pytest.approx(3 * frame["x"].std(), 0.01),
        pytest.approx(3, 0.01),
    )
    assert "Off by| R1234|" in section(page, "worst")
    assert "too narrow" not in page


def test_coverage_shows_where_intervals_fail(tmp_path):
    frame = line(3000, noise=0.0)
    frame["y"] += frame["x"] * np.random.default_rng(1).normal(size=3000) / 3
    following = sh.TableModel(sh.Ridge()).fit(frame, "y")  # Its intervals widen with the prediction.
    assert "too narrow" not in report(following, frame, tmp_path / "r.html")
    model = sh.TableModel(sh.BayesianRegression()).fit(frame, "y")
    page = report(model, frame, tmp_path / "r.html", test=frame.assign(y=frame["y"] + 50))
    *bands, overall, tested = map(int, re.findall(r"\| (\d+)%\|", section(page, "coverage")))
    assert (bands[0], tested) == (100, 0)
    assert bands[-1] < 80 < 88 < overall < 92
    assert "too narrow" in section(page, "answer")


def test_memorized_noise_is_not_called_skill(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 201))).add_prefix("c")
    model = sh.TableModel(sh.Ridge(lam=1e-9)).fit(frame, "c0")
    assert model.model_.training_error_ < 1e-9
    assert diagnostics.held_out_diagnostics(model, read_table(frame)).scores.rmse > 0.8
    assert "no better than its average" in report(model, frame, tmp_path / "r.html")


def test_a_long_table_is_read_in_part_and_the_page_says_so(tmp_path, monkeypatch):
    table = read_table(line(20_000), batch_rows=1000)
    model = sh.TableModel(sh.Lasso()).fit(table, "y")
    monkeypatch.setattr(diagnostics, "MOST_ROWS", 3000)
    monkeypatch.setattr(diagnostics, "THINNED_ROWS", 500)
    held = diagnostics.held_out_diagnostics(model, table)
    assert (held.read, len(held.actual)) == (3000, pytest.approx(500, abs=5))
    assert "first 3,000 held-out rows" in section(report(model, table, tmp_path / "r.html"), "errors")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """One page full of markup, and one of 5,000 columns."""
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    odd = pd.DataFrame(rng.normal(size=(100, len(MARKUP))), columns=MARKUP)
    odd[target := "<i>y</i>" + "z" * 80] = (
        odd.sum(axis=1) + 3 * (side := rng.integers(2, size=100)) + rng.normal(size=100)
    )
    odd["side"], odd["<u>id"] = np.where(side, "<em>left", "</td>right"), [f"<s>{k}</s>" for k in range(100)]
    wide = pd.DataFrame(rng.normal(size=(40, 5000))).add_prefix("gene")
    wide["y"] = 3 * wide["gene7"] + rng.normal(size=40)
    for name, frame, y in ("odd", odd, target), ("wide", wide, "y"):
        write_report(sh.TableModel(sh.Lasso(), cv=3).fit(frame, y), frame, folder / f"{name}.html")
    return folder / "odd.html", folder / "wide.html"


def test_plot_labels_stay_text(pages):
    path = plots(pages[0].read_text(encoding="utf-8"))[2]
    assert set(MARKUP[:3]) <= {element.text for element in path.iter()}
    assert not [element for element in path.iter() if element.tag.endswith("script")]


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_in_a_browser(pages):
    frames = [(page, width) for page in pages for width in (1200, 360)]
    shown = measure(frames)
    for (_, width), page in zip(frames, shown, strict=True):
        assert page["width"] <= width
        assert page["height"] < 9000
        assert len(page["images"]) == 4
        assert min(page["images"]) > 300
        assert page["requests"] == []
        assert not {"script", "marquee", "u", "em", "s"} & set(page["tags"])
    assert all(text in shown[0]["text"] for text in [*MARKUP[:3], "<i>y</i>", "<em>left", "<s>", r"bell\x07"])
    assert "depend most on gene7" in shown[2]["text"]
    assert pages[1].stat().st_size < 1_500_000


def test_two_classes(tmp_path):
    frame = line(200, noise=5.0)
    frame["y"] = np.where(frame["y"] > 115, "yes", "no")
    model = sh.TableModel(sh.LogisticRegression(lam=0.01), cv=3).fit(frame, "y")
    page = report(model, frame, tmp_path / "r.html", test=frame)
    assert f"{model.cv_auc_:.3f}" in section(page, "answer")
    assert f"the base rate| {model.baseline_error_ / 2:.4f}|" in section(page, "comparison")
    assert f"×{np.exp(model.model_.coef_[0, 0]):.3g} for 1 more" in section(page, "influence")
    (part,) = model.held_out(frame)
    missed, found = np.bincount(part.predicted[part.actual == 1] > 0.5)
    assert f"yes| {missed}| {found}|" in section(page, "confusion")
    assert re.findall('alt="([^"]*)"', page) == ["Calibration", "ROC curve"]


def test_many_classes_with_odd_names(tmp_path):
    frame = line(240)
    frame["y"] = np.array([*MARKUP, *"abcdefg"])[frame["x"].argsort().argsort() // 20]
    page = report(sh.TableModel(sh.LogisticRegression(lam=0.01), cv=2).fit(frame, "y"), frame, tmp_path / "r.html")
    assert "all others" in section(page, "confusion")
    assert "against" in section(page, "influence")
    assert len(plots(page)) == 2
    assert not re.search("<script|<marquee|\x07", page)


def test_rates(tmp_path):
    frame = line(100).assign(years=2.0, y=lambda each: np.random.default_rng(0).poisson(2 * np.exp(each["x"] / 5)))
    model = sh.TableModel(sh.Ridge(loss="poisson", lam=0.01), cv=3).fit(frame, "y", exposure="years")
    page = report(model, frame, tmp_path / "r.html")
    assert "Each effect is a rate ratio" in section(page, "influence")
    assert "years The exposure" in section(page, "columns")
    assert "RMSE" not in section(page, "answer") + section(page, "comparison")
