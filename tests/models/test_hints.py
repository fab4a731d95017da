import numpy as np
import pandas as pd
import pytest

import shrinkage as sh

X = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso, sh.ElasticNet])
def test_scikit_learns_names_point_to_ours(model):
    with pytest.raises(TypeError, match="called lam"):
        model(alpha=1)
    with pytest.raises(ValueError, match="called lam"):
        model().set_params(alpha=1)
    with pytest.raises(AttributeError, match="see lam_"):
        _ = model().fit(X, X[:, 0]).alpha_
    with pytest.raises((AttributeError, ImportError), match="lam"):
        getattr(sh, f"{model.__name__}CV")
    with pytest.raises(ImportError, match="lam"):
        exec(f"from shrinkage import {model.__name__}CV")


def test_a_summary_takes_a_targets_name():
    model = sh.Ridge().fit(X, pd.DataFrame({"water": X[:, 0], "fat": 2 * X[:, 1]}))
    assert repr(model.summary(target="fat")) == repr(model.summary(target=1)) != repr(model.summary())
    with pytest.raises(ValueError, match="fat"):
        model.summary(target="protein")
