import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import regression, stream
from sklearn import linear_model

import shrinkage as sh
from shrinkage.ensembles.stability import stability_of_source


def problem(d=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, d))
    X[:, 9] = -X[:, 0] + 0.4 * rng.normal(size=120)
    return X, 2 * X[:, 0] + 2 * X[:, 1] + rng.normal(size=120)


@pytest.mark.parametrize("d", [200, 320])
@pytest.mark.parametrize("model", [sh.Lasso(rule="1se"), sh.ForwardStepwise(4), linear_model.Lasso(0.4)])
def test_real_columns_are_stable_and_have_their_stand_ins(model, d):
    X, y = problem(d)
    found = sh.selection_stability(model, X, y, half_samples=30, threshold=0.9)
    assert set(found.stable) == {0, 1}
    assert found.stand_ins[0] == [(9, pytest.approx(np.corrcoef(X[:, 0], X[:, 9])[0, 1]))]
    assert found.stand_ins[1] == []
    assert found.false_selection_bound == pytest.approx(found.frequencies.sum() ** 2 / (0.8 * d))
    assert "x9 (-0.9" in found.sheet()
    assert not hasattr(model, "coef_")


def test_frequencies_are_those_of_another_solver_on_the_same_halves():
    X, y = problem(40)
    ours = sh.selection_stability(sh.OrthogonalMatchingPursuit(4), X, y, half_samples=20)
    theirs = sh.selection_stability(UnitFreePursuit(n_nonzero_coefs=4), X, y, half_samples=20)
    np.testing.assert_array_equal(ours.frequencies, theirs.frequencies)


class UnitFreePursuit(linear_model.OrthogonalMatchingPursuit):
    def fit(self, X, y):
        super().fit(X / X.std(axis=0), y)
        self.coef_ /= X.std(axis=0)
        return self


def test_storage_changes_nothing():
    X, y = problem(30)
    expected = sh.selection_stability(sh.ElasticNet(), X, y, half_samples=10).frequencies
    for source in stream(X, y), stream(sp.csr_array(X), y):
        np.testing.assert_array_equal(
            stability_of_source(sh.ElasticNet(), source, half_samples=10).frequencies, expected
        )


def test_few_riboflavin_genes_are_stable(data):
    table = pd.read_csv(data / "riboflavin.csv")
    found = sh.selection_stability(sh.Lasso(), table.drop(columns="y"), table["y"])
    assert 25 <= len(found.selected) <= 55
    assert 2 <= len(found.stable) <= 7


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [(sh.Ridge(), {}, "selects columns"), (sh.Lasso(), {"threshold": 0.5}, "above 0.5")],
)
def test_bad_input(model, options, message):
    with pytest.raises(ValueError, match=message):
        sh.selection_stability(model, *regression(20, 3), **options)


def test_noise_is_rarely_stable_and_signal_is():
    starred, frequent = 0, 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 7))
        found = sh.selection_stability(sh.Lasso(), X, X[:, 0] + X[:, 1] + rng.normal(size=200), half_samples=20)
        assert {0, 1} <= set(found.stable)
        assert "false selections" not in found.sheet()
        starred, frequent = starred + len(found.stable) - 2, frequent + np.sum(found.frequencies[2:] >= 0.6)
    assert starred <= 2
    assert frequent > 20


@pytest.mark.parametrize("model", [sh.Lasso(penalty_weights=[1, 1, 1, 0, 1, 1, 1, 1, 1, 1]), sh.BestSubset(forced=[3])])
def test_forced_columns_are_shown_as_forced(model):
    found = sh.selection_stability(model, *problem(10), half_samples=10)
    assert list(found.forced) == [3]
    assert 3 not in found.stable
    assert ["x3", "forced"] in [row[:2] for row in found.sheet().rows]
    assert found.mean_size == pytest.approx(found.frequencies.sum() - 1)
