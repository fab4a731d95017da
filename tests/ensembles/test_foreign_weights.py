import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import shrinkage as sh

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(60, 2)), np.repeat([20.0, 1.0], 30)
Y = np.repeat([3, -3], 30) * X[:, 0] + RNG.normal(size=60)


def pipeline(last):
    return make_pipeline(FunctionTransformer(), last)


MEMBERS = {
    "pipeline": lambda: pipeline(Ridge()),
    "search": lambda: GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
    "search of a pipeline": lambda: GridSearchCV(pipeline(Ridge()), {"ridge__alpha": [1.0]}, cv=2),
    "pipeline with a search": lambda: pipeline(GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2)),
    "search by groups": lambda: GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=GroupKFold(2)),
    "pipeline with a search by groups": lambda: pipeline(GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=GroupKFold(2))),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", MEMBERS)
def test_weights_reach_the_regressor(name, routing):
    with config_context(enable_metadata_routing=routing):
        average = sh.Average([MEMBERS[name]()], cv=2).fit(X, Y, WEIGHTS, np.arange(60) % 6)
    assert_allclose(average.predict(X), Ridge().fit(X, Y, WEIGHTS).predict(X))


def test_a_regressor_that_takes_no_weights_is_refused():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        sh.Average([pipeline(KNeighborsRegressor())]).fit(X, Y, WEIGHTS)
