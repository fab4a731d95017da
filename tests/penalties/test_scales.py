"""The default scaling suits sparse text, and sparse columns in mixed units."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfTransformer

import shrinkage as sh

ROWS, WORDS = 500, 1500


@pytest.fixture(scope="module")
def text():
    """TF-IDF of words with Zipf's frequencies: the training rows, then the test rows."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, WORDS + 1)
    X = sp.csr_array(TfidfTransformer().fit_transform(rng.multinomial(30, shares / shares.sum(), 4 * ROWS)))
    signal = X @ rng.normal(size=WORDS)
    y = signal + rng.normal(0, 0.7 * signal.std(), 4 * ROWS)
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


@pytest.mark.parametrize("store", [sp.csr_array, sp.csr_array.toarray])
def test_ridge_on_text_is_as_good_as_scikit_learns(text, store):
    X, y, *test = text
    theirs, ours = linear_model.Ridge().fit(X, y).score(*test), sh.Ridge().fit(store(X), y)
    assert ours.standardize_ is False
    assert ours.score(*test) > theirs - 0.01
    assert sh.Ridge(standardize=True).fit(X, y).score(*test) < theirs - 0.03


def test_mixed_units_change_nothing(text):
    X, y, new, actual = text
    predictions = []
    for seed in range(2):
        units = sp.diags_array(10 ** np.random.default_rng(seed).uniform(-4, 4, WORDS))
        model = sh.Ridge().fit(X @ units, y)
        predictions.append(model.predict(new @ units))
        assert model.standardize_ == "nonzero"
        assert model.score(new @ units, actual) > linear_model.Ridge().fit(X, y).score(new, actual) - 0.05
    assert_allclose(*predictions, atol=1e-8)


def test_nonzero_scales_are_as_defined(text):
    X, y = text[0][:, :50].toarray(), text[1]
    scales = X.std(axis=0) / np.sqrt((X != 0).mean(axis=0))
    truth = linear_model.Ridge(alpha=0.1 * ROWS).fit(X / scales, y).coef_ / scales
    assert_allclose(sh.Ridge(lam=0.1, standardize="nonzero").fit(X, y).coef_, truth)
    table = sh.TableModel(sh.Ridge(lam=0.1, standardize="nonzero")).fit(pd.DataFrame(X).add_prefix("x"), y)
    assert_allclose(table.model_.coef_, truth)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_choice_is_saved_and_can_be_repeated(text, unit, tmp_path):
    X, y = text[0] @ sp.diags_array(np.r_[unit, np.ones(WORDS - 1)]), text[1]
    model = sh.Ridge().fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert (loaded.standardize, loaded.standardize_) == ("auto", False if unit == 1 else "nonzero")
    assert "scales" in repr(loaded.summary())
    assert_allclose(sh.Ridge(lam=loaded.lam_, standardize=loaded.standardize_).fit(X, y).coef_, model.coef_, atol=1e-7)


@pytest.mark.parametrize(("options", "kept"), [({}, False), ({"standardize": "nonzero"}, "nonzero")])
def test_a_comparison_passes_the_option_on(text, options, kept):
    rows = sh.compare(text[0][:, :400], text[1], cv=3, **options).rows
    assert next(row.model for row in rows if row.name == "ridge").standardize_ == kept
