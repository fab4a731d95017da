"""NumPy's XᵀX alone: the floor for any exact fit of tall data."""

from benchmarks.exchange import Answer


def path(problem):
    problem.X.T @ problem.X
    return Answer()
