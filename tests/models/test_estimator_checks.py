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
]


@parametrize_with_checks(MODELS)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    for model in MODELS:
        check_dataframe_column_names_consistency(type(model).__name__, model)
