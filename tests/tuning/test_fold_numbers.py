import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import shrinkage as sh

X = np.random.default_rng(0).normal(size=(62, 3))
Y, NUMBERS = X[:, 0] + np.sin(np.arange(62)), np.r_[-1, -1, np.arange(60) % 4 + 1]


@pytest.mark.parametrize("form", [np.array, list, pd.Series, lambda numbers: numbers.astype(float)])
def test_fold_numbers_are_a_predefined_split(form):
    theirs, split = linear_model.Lasso(alpha=0.1, tol=1e-12), PredefinedSplit(NUMBERS)
    truth = -cross_val_score(theirs, X, Y, cv=split, scoring="neg_mean_squared_error").mean()
    assert_allclose(sh.Lasso(lam=0.1, standardize=False, cv=form(NUMBERS)).fit(X, Y).held_out_error_, truth)


@pytest.mark.parametrize("numbers", [NUMBERS[1:], np.ones(62), np.r_[np.nan, NUMBERS[1:]]])
def test_fold_numbers_that_make_no_folds_are_refused(numbers):
    with pytest.raises(ValueError, match="cv as fold numbers"):
        sh.Lasso(cv=numbers).fit(X, Y)
