"""Branch and bound over the column-dropping tree of Gatu and Kontoghiorghes.

A node has some fixed columns and n candidates, and stands for all subsets in between. It tries each leading
run of its candidates with each one further candidate. Child j fixes the first j candidates, drops the next,
and is left with the subsets that add two or more of the rest.

Each node puts first the candidates whose removal costs most, so that the largest subtrees lack the most useful
columns. A child is skipped when, at every size, its bound is no lower than the record.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.compiler import helper, kernel, vectorized
from shrinkage.solvers.subsets import node
from shrinkage.solvers.subsets.node import ALONE, LEAST_SHARES, SHARE
from shrinkage.solvers.subsets.records import Records, offer

# With more columns than this, an inverse costs more than it saves. Nodes then keep their parent's order, and
# only their own residual bounds their children.
MOST_SORTED = 256
# Rises keep about ten digits while the inverse's diagonal is below these: when it is computed from the
# factor, and when it is downdated from the parent's.
LARGEST_TRUSTED, LARGEST_INHERITED = 1e12, 1e6
CANCELLATION = 1e-14  # the relative rounding of a sum of squares from which a gain is subtracted

# A level's state: the numbers of fixed columns and candidates, how many leading runs are yet to be tried (−1
# in a node not yet opened), the next child, and whether children may downdate its inverse.
FIXED, FREE, UNTRIED, CHILD, INHERIT = range(5)


class Tree:
    """A depth-first search that can be paused. Child 0 replaces its parent, so depth is at most the size."""

    def __init__(self, records: Records, order: Indices) -> None:
        d, levels = len(order), len(records.bar)
        sorted_columns = d if d <= MOST_SORTED else 0
        self.records = records
        self.factors = np.zeros((levels, d + 1, d + 1))
        self.inverses = np.zeros((levels, sorted_columns, d + 1))
        self.columns = np.zeros((levels, d), dtype=np.intp)  # the fixed ones, then the candidates
        self.states = np.zeros((levels, 5), dtype=np.intp)
        self.rises = np.zeros((levels, 4, d + 1))
        self.level = 0
        root = np.linalg.qr(records.vectors[np.append(order, d)].T, mode="r")
        self.factors[0, : len(root)] = root
        self.columns[0] = order
        self.states[0, [FREE, UNTRIED]] = d, -1
        self.advance(0)

    def advance(self, work: int) -> None:
        """Search for about that many arithmetic steps. Every node on the stack is then open."""
        r = self.records
        stack = self.factors, self.inverses, self.columns, self.states, self.rises
        self.level = _search(self.level, work, *stack, r.vectors, r.noise, r.best, r.rss, r.bar)

    def lower_bounds(self) -> Floats:
        """Per size, a bound on the subsets that the search has yet to see or rule out."""
        bounds = np.full(len(self.records.bar), np.inf)
        for level in range(self.level + 1):
            fixed, n, untried, child, _ = self.states[level]
            rss, rises = self.factors[level, n, n] ** 2, self.rises[level]
            leading = bounds[fixed + 1 : fixed + untried + 1]
            np.minimum(leading, rss, out=leading)
            for j in range(child + 1):
                sizes = np.arange(fixed + j + 2, min(fixed + n, len(bounds)))
                shares = rises[SHARE, j] + rises[LEAST_SHARES, fixed + n - sizes - 1]
                bounds[sizes] = np.minimum(bounds[sizes], rss + np.maximum(rises[ALONE, j], shares))
        return bounds


@kernel
def _search(
    level: int,
    work: int,
    factors: Floats,
    inverses: Floats,
    columns: Indices,
    states: Indices,
    rises: Floats,
    vectors: Floats,
    noise: Floats,
    best: Indices,
    rss: Floats,
    bar: Floats,
) -> int:
    """Go on from `level` until the work is spent. Returns the level reached, which is −1 at the end."""
    d = columns.shape[1]
    scratch = np.empty((inverses.shape[1] + 2, d + 1))
    while level >= 0 and (work > 0 or states[level, UNTRIED] < 0):
        factor, order, state = factors[level], columns[level], states[level]
        fixed, n = state[FIXED], state[FREE]
        if state[UNTRIED] < 0:
            candidates = order[fixed : fixed + n]
            work -= _open(factor, inverses[level], candidates, state, rises[level], noise, bar, scratch)
        if state[UNTRIED] > 0:
            work = _try_runs(work, factor, order, state, scratch, vectors, noise, best, rss, bar)
            continue

        j = state[CHILD]
        while j >= 0 and not _may_improve(j, fixed, n, factor[n, n] ** 2, rises[level], bar):
            j -= 1
        state[CHILD] = j - 1
        if j < 0:
            level -= 1
            continue
        parent, dropped = level, order[fixed + j]
        if j > 0:
            level += 1
        node.drop(factor, factors[level], j, n)
        for i in range(fixed + n - 1):
            columns[level, i] = order[i if i < fixed + j else i + 1]
        if state[INHERIT]:
            node.downdate(inverses[parent], inverses[level], dropped, columns[level, fixed + j : fixed + n - 1])
        states[level, FIXED], states[level, FREE] = fixed + j, n - j - 1
        states[level, UNTRIED], states[level, INHERIT] = -1, state[INHERIT]
    return level


@helper
def _open(
    factor: Floats,
    inverse: Floats,
    candidates: Indices,
    state: Indices,
    rises: Floats,
    noise: Floats,
    bar: Floats,
    scratch: Floats,
) -> int:
    """Bound and sort a new node, and set out what is to be tried in it. Returns the work done."""
    fixed, n = state[FIXED], state[FREE]
    dependent = node.clear_dependent(factor, candidates, noise)
    work = 500 + n * (n * (2 + dependent) + 2 * len(inverse))
    if len(inverse):
        trusted = True
        if not state[INHERIT]:
            largest = node.invert(factor, candidates, noise, inverse, rises[ALONE], scratch)
            trusted = largest < LARGEST_TRUSTED
            state[INHERIT] = dependent == 0 and largest < LARGEST_INHERITED
            work += n * n * (10 + n // 3)
        if state[INHERIT] or not trusted:
            for i in range(n):
                rises[ALONE, i] = 1.0 if trusted else 0.0
        node.measure_rises(inverse, candidates, rises, scratch[0])

    most = min(n, len(bar) - 1 - fixed)  # the most candidates in a subset that may beat its record
    while most > 1 and factor[n, n] ** 2 + rises[LEAST_SHARES, n - most] >= bar[fixed + most]:
        most -= 1
    if most < 2:  # single candidates were tried by the parent, or for the root by forward selection
        state[UNTRIED], state[CHILD] = 0, -1
        return int(work)
    if len(inverse):
        work += 3 * n * node.bring_forward(factor, candidates, most - 1, rises)
    # Some best subset of each size has independent columns, so a run ends before a dependent one.
    run = 0
    while run < most - 1 and factor[run, run] != 0:
        run += 1
    state[UNTRIED], state[CHILD] = run + 1, min(run, most - 2)
    return int(work)


@vectorized
def _try_runs(
    work: int,
    factor: Floats,
    order: Indices,
    state: Indices,
    scratch: Floats,
    vectors: Floats,
    noise: Floats,
    best: Indices,
    rss: Floats,
    bar: Floats,
) -> int:
    """Try the first j candidates with each later one, for falling j. Returns the work that remains."""
    fixed, n = state[FIXED], state[FREE]
    squares, with_y = scratch[0], scratch[1]  # of what the first j candidates leave of each column
    for k in range(n + 1):
        squares[k] = with_y[k] = 0.0
    for j in range(n, 0, -1):
        target = factor[j, n]
        for k in range(np.uintp(j), np.uintp(n + 1)):
            squares[k] += factor[j, k] * factor[j, k]
            with_y[k] += factor[j, k] * target
        if j >= state[UNTRIED]:
            continue
        size = fixed + j + 1
        needed = squares[n] * (1 - CANCELLATION) - bar[size]
        for k in range(j, n if bar[size] > 0 else j):
            if with_y[k] ** 2 > needed * squares[k] and squares[k] > noise[order[fixed + k]] ** 2:
                displaced, order[size - 1] = order[size - 1], order[fixed + k]
                work -= offer(order, size, vectors, noise, best, rss, bar)
                order[size - 1] = displaced
                needed = squares[n] * (1 - CANCELLATION) - bar[size]
        state[UNTRIED] = j
        if work <= 0:
            return work
    state[UNTRIED] = 0
    return work


@helper
def _may_improve(j: int, fixed: int, n: int, rss: float, rises: Floats, bar: Floats) -> bool:
    """Whether child j's bound is below the bar at any size."""
    for size in range(fixed + j + 2, min(fixed + n, len(bar))):
        shares = rises[SHARE, j] + rises[LEAST_SHARES, fixed + n - size - 1]
        if rss + max(rises[ALONE, j], shares) < bar[size]:
            return True
    return False
