"""An additive model's file predicts by the manual's own few lines of plain Python."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sales import curved

import shrinkage as sh

PAGE = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text(encoding="utf-8")
(PROGRAM,) = (code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "def eta" in code)


def table(rows, seed, stretch=1):
    frame, rng = curved(rows, seed), np.random.default_rng(seed)
    days = stretch * rng.uniform(0, 900, rows).round(2)
    frame["y"] += 9 + days / 300 + (days // 1 % 7 == 2) + np.sin(days / 58.13) + 3 * (gaps := rng.random(rows) < 0.1)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return frame.assign(dose=stretch * frame.dose, age=frame.age.mask(gaps))


@pytest.mark.parametrize("kind", ["auto", "poisson", "classes"])
def test_the_page_is_enough_to_predict(kind, tmp_path):
    train, new, pairs = table(300, 0), table(60, 1, stretch=2), [("age", "site"), ("dose", "age")]
    inner = sh.AdditiveClassifier(0) if kind == "classes" else sh.AdditiveRegression(kind, pairs, linear=["age"])
    model = sh.TableModel(inner, cv=2).fit(train.assign(y=train.y // 6 % 3) if kind == "classes" else train, "y")
    model.save(tmp_path / "m.json")
    fitted, names = json.loads((tmp_path / "m.json").read_text())["model"]["fitted"], {}
    exec(PROGRAM, names)
    new.loc[0, "site"] = "east"
    cells = new.assign(
        day=(new.day - pd.Timestamp(0)) / pd.Timedelta(days=1),
        paid=(new.paid == "yes") * 1,
        site=new.site.map({label: k for k, label in enumerate(fitted["labels"][2])}).fillna(-1),
    )
    rows, outputs = cells[fitted["column_names"]].to_numpy(float).tolist(), len(fitted["predictor"]["intercepts"])
    eta = np.array([[names["eta"](fitted["predictor"], row, k) for k in range(outputs)] for row in rows])
    means = eta if fitted["loss"]["kind"] == "squared" else np.exp(eta)
    if kind == "classes":
        np.testing.assert_allclose(means / means.sum(axis=1, keepdims=True), model.predict_proba(new), rtol=1e-7)
    else:
        np.testing.assert_allclose(means[:, 0], model.predict(new), rtol=1e-7)
