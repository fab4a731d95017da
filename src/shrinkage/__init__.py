"""Regularized linear regression that is exact, tunes itself and is fast.

Names are imported when first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinkage.features.rows import ridge_rows as ridge_rows
    from shrinkage.features.transformers import Bins as Bins
    from shrinkage.features.transformers import Legendre as Legendre
    from shrinkage.features.transformers import Trigonometric as Trigonometric
    from shrinkage.models.bayesian import BayesianRegression as BayesianRegression
    from shrinkage.models.lasso import ElasticNet as ElasticNet
    from shrinkage.models.lasso import Lasso as Lasso
    from shrinkage.models.results import Path as Path
    from shrinkage.models.ridge import LeastSquares as LeastSquares
    from shrinkage.models.ridge import Ridge as Ridge

_MODULES = {
    "Augmented": "models.augmented",
    "Average": "models.ensembles",
    "BayesianRegression": "models.bayesian",
    "BestSubset": "models.subsets",
    "ForwardStepwise": "models.subsets",
    "OrthogonalMatchingPursuit": "models.subsets",
    "SelectBest": "models.ensembles",
    "Stack": "models.ensembles",
    "TableModel": "models.table",
    "bias_variance": "lab.bias_variance",
    "compare": "models.comparison",
    "load": "models.saving",
    "selection_stability": "models.stability",
    "sparsify": "solvers.sparsify",
    "Bins": "features.transformers",
    "ElasticNet": "models.lasso",
    "Lasso": "models.lasso",
    "LeastSquares": "models.ridge",
    "Legendre": "features.transformers",
    "Path": "models.results",
    "Ridge": "models.ridge",
    "Trigonometric": "features.transformers",
    "ridge_rows": "features.rows",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shrinkage' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"shrinkage.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
