"""The spelling that a fit learned reads new rows in every interface."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh

FILES = Path(__file__).parents[1] / "fixtures" / "tables"
CASES = {
    "decimal": ("decimal_at_predict.csv", "cost", {"km": ["120.000", "45.500"]}, [120, 45.5]),
    "date order": ("date_order_at_predict.csv", "sales", {"day": ["02/03/2023", "01/02/2023"]}, [60, 31]),
}


def as_file(cells):
    pd.DataFrame(cells).to_csv("new.csv", index=False)
    return "new.csv"


FORMS = {
    "file": as_file,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "dask": lambda cells: dd.from_pandas(pd.DataFrame(cells), npartitions=2),
}


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def case(request, tmp_path_factory):
    file, target, cells, right = request.param
    path = tmp_path_factory.mktemp("model") / "m.json"
    sh.TableModel(sh.LeastSquares()).fit(FILES / file, target).save(path)
    return sh.load(path), cells, np.array(right, float)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_method(case, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, cells, right = case
    new = form(cells)
    assert_allclose(np.asarray(model.predict(new)), right)
    assert_allclose(np.asarray(model.predict_interval(new)).mean(axis=1), right, atol=1e-6)
    assert_allclose(np.asarray(model.explain(new)).sum(axis=1) + model.baseline_, right)
    assert model.score(new, right) == pytest.approx(1)
    assert model.flags(new) == ["", ""]
