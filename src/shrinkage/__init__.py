"""Regularized linear regression that is exact, tunes itself and is fast.

Names are imported when first used, so that the command line starts quickly.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinkage.ensembles.augmented import Augmented as Augmented
    from shrinkage.ensembles.average import Average as Average
    from shrinkage.ensembles.compare import compare as compare
    from shrinkage.ensembles.select_best import SelectBest as SelectBest
    from shrinkage.ensembles.stability import selection_stability as selection_stability
    from shrinkage.ensembles.stack import Stack as Stack
    from shrinkage.features.rows import ridge_rows as ridge_rows
    from shrinkage.features.transformers import Bins as Bins
    from shrinkage.features.transformers import Legendre as Legendre
    from shrinkage.features.transformers import Trigonometric as Trigonometric
    from shrinkage.lab.bias_variance import bias_variance as bias_variance
    from shrinkage.models.additive import AdditiveClassifier as AdditiveClassifier
    from shrinkage.models.additive import AdditiveRegression as AdditiveRegression
    from shrinkage.models.bayesian import BayesianRegression as BayesianRegression
    from shrinkage.models.best_subset import BestSubset as BestSubset
    from shrinkage.models.double_selection import estimate_effect as estimate_effect
    from shrinkage.models.lasso import ElasticNet as ElasticNet
    from shrinkage.models.lasso import Lasso as Lasso
    from shrinkage.models.least_squares import LeastSquares as LeastSquares
    from shrinkage.models.logistic import LogisticRegression as LogisticRegression
    from shrinkage.models.results import Path as Path
    from shrinkage.models.ridge import Ridge as Ridge
    from shrinkage.models.stepwise import ForwardStepwise as ForwardStepwise
    from shrinkage.models.stepwise import OrthogonalMatchingPursuit as OrthogonalMatchingPursuit
    from shrinkage.saving import load as load
    from shrinkage.solvers.subsets.sparsify import sparsify as sparsify
    from shrinkage.tabular.model import TableModel as TableModel

_MODULES = {
    "AdditiveClassifier": "models.additive",
    "AdditiveRegression": "models.additive",
    "Augmented": "ensembles.augmented",
    "Average": "ensembles.average",
    "BayesianRegression": "models.bayesian",
    "BestSubset": "models.best_subset",
    "Bins": "features.transformers",
    "ElasticNet": "models.lasso",
    "ForwardStepwise": "models.stepwise",
    "Lasso": "models.lasso",
    "LeastSquares": "models.least_squares",
    "Legendre": "features.transformers",
    "LogisticRegression": "models.logistic",
    "OrthogonalMatchingPursuit": "models.stepwise",
    "Path": "models.results",
    "Ridge": "models.ridge",
    "SelectBest": "ensembles.select_best",
    "Stack": "ensembles.stack",
    "TableModel": "tabular.model",
    "Trigonometric": "features.transformers",
    "bias_variance": "lab.bias_variance",
    "compare": "ensembles.compare",
    "estimate_effect": "models.double_selection",
    "load": "saving",
    "ridge_rows": "features.rows",
    "selection_stability": "ensembles.stability",
    "sparsify": "solvers.subsets.sparsify",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if (own := {"LinearRegression": "LeastSquares"}.get(name, name.removesuffix("CV"))) != name and own in _MODULES:
        # `from shrinkage import …` would replace an AttributeError's message with its own.
        error = ImportError if sys._getframe(1).f_code.co_name == "_handle_fromlist" else AttributeError
        tunes = ", which tunes its strength lam by itself" * name.endswith("CV")
        raise error(f"shrinkage has no {name}; use {own}(){tunes}.")
    if name not in _MODULES:
        raise AttributeError(f"module 'shrinkage' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"shrinkage.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
