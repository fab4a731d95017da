"""The terms of an additive model, with their priors. Nothing here sees the target.

A term is a local basis, or the tensor product of two. Its prior is diagonal in the eigenvectors of the difference
penalty (the mixed-model form of a P-spline), and is a sum of variance components: a line, and curves of several
degrees of smoothness. The evidence gives each component its own strength.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.features.splines import Basis, Levels, Local, Spline, level_of, product

DAYS_PER_YEAR, HOURS_PER_DAY = 365.2425, 24.0
# A mode's prior variance is its penalty's eigenvalue to minus one of these powers: smooth, rough, or unordered.
SMOOTHNESS, SMOOTHNESS_IN_PAIRS = (1.25, 0.6, 0.0), (1.0, 0.25)
# A cycle is fitted where the data spans this many of it.
WEEKS, YEARS, DAYS = 3, 1.5, 3
TREND_PER_YEAR = 1.5  # More knots than this could follow the yearly cycle.
MOST_LEVELS_IN_PAIRS = 24
# A column with up to this many values for each function asked for, and so many rows for each, may have any shape.
REPEATED_VALUES, ROWS_PER_VALUE = 1.5, 20
QUANTILES = 200
COPY = 0.9999  # a correlation
TRENDS = "trend", "date"  # a number that orders the rows, and a date as such


@dataclass(frozen=True)
class Variable:
    """One aspect of a column, such as a date's weekday."""

    name: str
    column: int
    kind: str  # "number", "linear", "trend", "date", "category", "weekday", "cycle", "missing" or "group"
    period: float | None = None
    copy: bool = False  # all but a multiple of an earlier number, so that it gets a line and nothing more


@dataclass(frozen=True)
class Smooth:
    variables: tuple[Variable, ...]
    bases: tuple[Basis, ...]
    rotation: Floats | None  # (functions, modes); None for the identity
    components: Floats  # (components, modes): each one's prior variances, up to its strength
    straight: Mask  # the components that a plain linear model has too

    @property
    def name(self) -> str:
        return " × ".join(variable.name for variable in self.variables)

    @property
    def size(self) -> int:
        return int(np.prod([basis.size for basis in self.bases]))


def variables_of(name: str, column: int, role: str, x: Floats) -> Iterator[Variable]:
    """Those that the values can inform."""
    seen = x[~np.isnan(x)]
    if 0 < len(seen) < len(x):
        yield Variable(f"{name} is missing", column, "missing")
    if not len(seen) or (span := seen.max() - seen.min()) == 0:
        return
    if role == "time":
        yield Variable(name, column, "cycle", HOURS_PER_DAY)
    elif role != "date":
        yield Variable(name, column, role)
    else:
        yield Variable(f"{name}: trend", column, "date")
        days = np.unique(np.floor(seen))
        if span >= 7 * WEEKS and np.median(np.diff(days)) < 7:  # The weekday of a monthly figure means nothing.
            yield Variable(f"{name}: weekday", column, "weekday")
        if span >= YEARS * DAYS_PER_YEAR and np.median(np.diff(days)) < DAYS_PER_YEAR / 2:
            yield Variable(f"{name}: yearly cycle", column, "cycle", DAYS_PER_YEAR)
        if span >= DAYS and np.ptp(seen % 1) > 2 / HOURS_PER_DAY:
            yield Variable(f"{name}: daily cycle", column, "cycle", 1.0)


def with_copies_marked(variables: Sequence[Variable], values: Callable[[int], Floats]) -> list[Variable]:
    """Curves of a column and of its copy would cancel, and neither could be read."""
    numbers = [k for k, variable in enumerate(variables) if variable.kind == "number"]
    if len(numbers) < 2:
        return list(variables)
    X = np.array([x[:: 1 + len(x) // 5000] for x in (values(variables[k].column) for k in numbers)])
    with np.errstate(invalid="ignore", divide="ignore"):
        X = np.nan_to_num(X - np.nansum(X, axis=1, keepdims=True) / np.isfinite(X).sum(axis=1, keepdims=True))
        X /= np.abs(X).max(axis=1, keepdims=True)
        copies = np.tril(np.abs(np.corrcoef(X)) > COPY, -1).any(axis=1)
    copied = set(np.array(numbers)[copies].tolist())
    return [replace(variable, copy=k in copied) for k, variable in enumerate(variables)]


def main_effect(variable: Variable, x: Floats, size: int, most_levels: int) -> Smooth:
    if variable.kind in ("category", "weekday", "missing", "group"):
        basis, straight = _levels(variable, x, most_levels)[0], np.array([variable.kind != "weekday"])
        return Smooth((variable,), (basis,), None, np.ones((1, basis.size)), straight)
    if variable.kind == "date" and (years := (np.nanmax(x) - np.nanmin(x)) / DAYS_PER_YEAR) >= YEARS:
        size = min(size, 3 + int(TREND_PER_YEAR * years))
    return _curve(variable, x, size, 3, SMOOTHNESS)


def margin(variable: Variable, x: Floats, size: int) -> Smooth:
    """A coarser form, centred on the data, to be one side of a pair."""
    if variable.kind not in ("category", "weekday", "missing"):
        return _curve(variable, x, size, 1, SMOOTHNESS_IN_PAIRS)
    basis, shares = _levels(variable, x, MOST_LEVELS_IN_PAIRS)
    rotation = (np.eye(basis.size) - shares)[:, : 1 if basis.size == 2 else None]
    return Smooth((variable,), (basis,), rotation, np.ones((1, rotation.shape[1])), np.zeros(1, bool))


def pair(first: Smooth, second: Smooth) -> Smooth:
    assert first.rotation is not None
    assert second.rotation is not None
    components, rotation = np.kron(first.components, second.components), np.kron(first.rotation, second.rotation)
    curved = np.zeros(len(components), bool)
    return Smooth(
        first.variables + second.variables,
        first.bases + second.bases,
        np.asarray(rotation),
        np.asarray(components),
        curved,
    )


def local_form(bases: Sequence[Basis], columns: Sequence[Floats]) -> Local:
    parts = [basis.local(x) for basis, x in zip(bases, columns, strict=True)]
    return parts[0] if len(parts) == 1 else product(parts[0], parts[1], bases[1].size)


def _levels(variable: Variable, x: Floats, most: int) -> tuple[Levels, Floats]:
    """The commonest levels, and their shares of the rows."""
    of: Any = variable.kind if variable.kind in ("weekday", "missing") else "value"
    x = level_of(x, of)
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return Levels(variable.column, tuple(values[kept].tolist()), of), counts[kept] / counts[kept].sum()


def _curve(variable: Variable, x: Floats, size: int, degree: int, powers: Sequence[float]) -> Smooth:
    x = np.sort(x[~np.isnan(x)] if variable.period is None else x[~np.isnan(x)] % variable.period)
    if variable.period is not None:
        knots = np.arange(-degree, size + degree + 1) * (variable.period / size)
        basis = Spline(variable.column, tuple(knots.tolist()), degree, float(np.median(x)), variable.period)
        eigenvalues, modes = _cyclic_modes(size)
        rotation, lines = modes[np.arange(basis.size) % size], 0
    else:
        basis = _spline(variable.column, x, 2 if variable.kind == "linear" or variable.copy else size, degree)
        eigenvalues, modes = _modes(basis.size)
        if variable.kind in TRENDS or basis.size == 2:  # A trend's whole slope belongs to its line, which continues.
            eigenvalues, modes = eigenvalues[1:], modes[:, 1:]
        rotation, lines = np.column_stack([basis.line() / (basis.high - basis.low), modes]), 1
    local = basis.local(x[:: 1 + len(x) // 2000])
    means = np.bincount(
        (local.first[:, None] + local.steps).ravel(), local.values[:, : len(local.steps)].ravel(), basis.size
    )
    components = [np.eye(1, rotation.shape[1])[0]] * lines
    components += [np.append(np.zeros(lines), eigenvalues**-power) for power in powers[: len(eigenvalues)]]
    straight = np.arange(len(components)) < lines
    return Smooth((variable,), (basis,), rotation - means @ rotation / len(local.first), np.array(components), straight)


def _spline(column: int, x: Floats, size: int, degree: int) -> Spline:
    """Knots are evenly spaced on a scale halfway between the sorted values and their ranks."""
    inner = x[np.append(True, x[1:] > x[:-1])]
    few_values = len(inner) <= max(size, min(REPEATED_VALUES * size, len(x) / ROWS_PER_VALUE))
    if few_values or size == 2:  # Each value gets a function of its own.
        inner, degree = inner if size > 2 else inner[[0, -1]], 1
    else:
        quantiles = x[np.linspace(0, len(x) - 1, QUANTILES).astype(np.intp)]
        scale = np.linspace(0, 1, QUANTILES) + (quantiles - x[0]) / (x[-1] - x[0])
        inner = np.unique(np.interp(np.linspace(0, 2, size - degree + 1), scale, quantiles))
    beyond = np.arange(1, degree + 1)
    knots = np.concatenate(
        [inner[0] - (inner[1] - inner[0]) * beyond[::-1], inner, inner[-1] + (inner[-1] - inner[-2]) * beyond]
    )
    return Spline(column, tuple(knots.tolist()), degree, float(x[len(x) // 2]))


@cache
def _modes(size: int) -> tuple[Floats, Floats]:
    """Of the second-difference penalty, smoothest first. The slope, which it leaves free, counts as the first curve."""
    differences = np.diff(np.eye(size), 2, axis=0)
    eigenvalues, modes = np.linalg.eigh(differences.T @ differences)
    slope = np.linspace(-1, 1, size)
    eigenvalues[1], modes[:, 1] = eigenvalues[2] if size > 2 else 1, slope / np.linalg.norm(slope)
    return eigenvalues[1:] / eigenvalues[1], modes[:, 1:]


@cache
def _cyclic_modes(size: int) -> tuple[Floats, Floats]:
    differences = np.roll(np.eye(size), 1, 0) + np.roll(np.eye(size), -1, 0) - 2 * np.eye(size)
    eigenvalues, modes = np.linalg.eigh(differences.T @ differences)
    return eigenvalues[1:] / eigenvalues[1], modes[:, 1:]
