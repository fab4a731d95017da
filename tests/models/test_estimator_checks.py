from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import shrinkage as sh

MODELS = [
    sh.LeastSquares(),
    sh.Ridge(),
    sh.Lasso(),
    sh.ElasticNet(),
    sh.Lasso(relax=True),
    sh.BayesianRegression(),
    sh.LogisticRegression(cv=3),
    sh.LogisticRegression(0.01, 1),
    sh.Lasso(lam=0.01, loss="poisson"),
    sh.ElasticNet(lam=0.01, loss="tweedie"),
    sh.Ridge(lam=0.01, loss="gamma"),
    sh.Ridge(lam=0.01, loss="huber"),
    sh.AdditiveRegression(),
    sh.AdditiveClassifier(),
]


def expected_failures(model):
    reason = "The evidence counts rows, so that the scale of the weights decides nothing."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if isinstance(model, sh.AdditiveRegression | sh.AdditiveClassifier) else {}


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    for model in MODELS:
        check_dataframe_column_names_consistency(type(model).__name__, model)
