"""Errors that name this library's word, for those who type scikit-learn's or glmnet's."""

import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, cast

from sklearn.base import BaseEstimator

_LAM = "the strength is called lam, and is tuned unless you give it"
_PARAMETERS = {
    "alpha": f"{_LAM}. scikit-learn's Lasso(alpha=a) is lam=a, and its Ridge(alpha=a) is lam=a/n",
    "C": f"{_LAM}. scikit-learn's C is lam=1/(C·n)",
    "positive": "use bounds=(0, None)",
    "max_iter": "the solvers run until they reach tol",
    "n_jobs": "a fit uses as many threads as BLAS may",
} | dict.fromkeys(["alphas", "n_alphas", "Cs", "lambda_", "lambdas", "lambda"], f"{_LAM}; a sequence is the grid")
_ATTRIBUTES = {"alpha_": "lam_", "lambda_": "lam_", "C_": "lam_", "alphas_": "cv_.lams", "mse_path_": "cv_.error"}


class Hints(BaseEstimator):
    def __new__(cls, *_given: Any, **named: Any) -> Self:
        cls._refuse_foreign(named, TypeError)
        return cast(Self, super().__new__(cls))

    def set_params(self, **named: Any) -> Self:
        self._refuse_foreign(named, ValueError)
        return cast(Self, super().set_params(**named))

    @classmethod
    def _refuse_foreign(cls, names: Iterable[str], error: type[Exception]) -> None:
        for name in _PARAMETERS.keys() & names:
            own = inspect.signature(cls.__init__).parameters
            if name not in own and not any(each.kind is each.VAR_KEYWORD for each in own.values()):
                raise error(f"{cls.__name__} has no parameter {name!r}: {_PARAMETERS[name]}.")

    if not TYPE_CHECKING:  # It would make every attribute pass the type checker.

        def __getattr__(self, name):
            if name in _ATTRIBUTES:
                raise AttributeError(f"{type(self).__name__} has no {name}; see {_ATTRIBUTES[name]}.")
            return object.__getattribute__(self, name)
