"""Score answers with an objective that shares nothing with any solver:

    Σ ω · half deviance(y, b + x·w) / Σ ω  +  lam · [ r ‖w‖₁ + (1 − r) ‖w‖² / 2 ]

With groups or tasks, ‖w‖₁ is the sum of the groups' norms over all tasks, times the root of their size.

An answer's error is its largest excess over the lowest value that anyone reached for the same fit,
relative to the objective of the mean alone.
"""

import numpy as np
from scipy.special import logit

from benchmarks.problems import half_deviances, observed

ACCURATE = 1e-6
# A coefficient that was rescaled on its way out of a solver can pass its bound by rounding.
BOUND_SLACK = 1e-9
# These tasks settle on a model by rules that differ between libraries. They share no objective, so their
# training losses are compared only as a check that both did the same kind of work.
UNJUDGED = ("bayesian", "stack", "relax", "predict", "huber")


class Scorer:
    def __init__(self, problem):
        self.problem = problem
        self.lowest = {}
        n = len(problem.y)
        self.share = np.full(n, 1 / n) if problem.weights is None else problem.weights / problem.weights.sum()
        self.y = problem.y.astype(float).reshape(n, -1)
        mean = self.share @ observed(problem.loss, self.y[:, 0]) if problem.family else self.share @ self.y
        level = {"squared": np.asarray, "logistic": logit}.get(problem.loss, np.log)(mean)
        self.outputs = len(mean) if problem.loss == "multinomial" else problem.tasks
        self.null = self._mean_loss(np.tile(level, (n, 1)))

    def score(self, task, answer):
        """Relative objectives, keyed by the fit that each belongs to."""
        if answer.predictions is not None:
            scores = {(task,): self._loss(answer.predictions[:, None]).item()}
        elif answer.coefs is None:
            scores = {}
        else:
            scores = self._objectives(task, answer)
        self._lower(scores)
        return scores

    def remember(self, lowest):
        """Take in the (key, objective) pairs of an earlier run."""
        self._lower({tuple(key): value for key, value in lowest})

    def error(self, scores):
        """Infinite if a fit is missing or broken."""
        if not scores or np.inf in scores.values():
            return np.inf
        return max(value - self.lowest[key] for key, value in scores.items())

    def _lower(self, scores):
        for key, value in scores.items():
            self.lowest[key] = min(value, self.lowest.get(key, np.inf))

    def _loss(self, predictions):
        return self._mean_loss(predictions) / self.null

    def _mean_loss(self, predictions):
        eta = predictions.reshape(len(predictions), -1, self.outputs)
        if self.problem.tasks > 1:
            return self.share @ ((self.y[:, None] - eta) ** 2).sum(axis=2) / 2
        return self.share @ half_deviances(self.problem.loss, self.y[:, 0] if self.outputs > 1 else self.y, eta)

    def _objectives(self, task, answer):
        problem = self.problem
        rows = answer.coefs.reshape(-1, problem.X.shape[1]).astype(float)
        values = self._loss(problem.X @ rows.T + np.ravel(answer.intercepts))
        coefs = rows.reshape(len(values), -1)  # (fits, outputs × columns)
        if task in UNJUDGED or task == "least_squares":
            keys = [(task,)]
        elif task in ("stepwise", "best_subset"):
            keys = [(task, size) for size in np.count_nonzero(coefs, axis=1).tolist()]
        else:
            lams = np.broadcast_to(answer.lams, len(coefs))
            position = np.abs(np.log(lams[:, None] / problem.lams)).argmin(axis=1)
            r = problem.l1_ratio
            grouped = coefs.reshape(len(coefs), problem.tasks, -1, problem.group_size)
            norms = np.sqrt(problem.group_size * (grouped**2).sum(axis=(1, 3)))
            penalty = r * norms.sum(axis=1) + (1 - r) * (coefs**2).sum(axis=1) / 2
            values += problem.lams[position] * penalty / self.null
            keys = [(at, i if task == "many_targets" else 0) for i, at in enumerate(position.tolist())]
        if problem.bounds is not None:
            values[np.abs(coefs - coefs.clip(*problem.bounds)).max(axis=1) > BOUND_SLACK] = np.inf
        scores = dict(zip(keys, np.where(np.isnan(values), np.inf, values).tolist(), strict=True))
        if task == "path":
            return {(at, 0): np.inf for at in range(len(problem.lams))} | scores
        return scores
