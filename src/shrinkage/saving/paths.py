"""The structs of coefficient paths, over strengths and over sizes."""

from typing import Annotated, Any, Self

import numpy as np
from msgspec import field

from shrinkage.models.results import Path
from shrinkage.models.subset_path import SubsetPath
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.threads import one_blas_thread
from shrinkage.saving.arrays import Array, Count
from shrinkage.saving.schema import Numbers, Part, Place, indices, magnitudes
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.solvers.many_targets import FactoredFits

# A stretch of path with more coefficients than this (a megabyte) is stored as factors, if they are smaller.
MOST_UNFACTORED = 100_000
# Directions below this share of a strength's largest coefficients are dropped from the factors.
FACTOR_PRECISION = 1e-10


class SavedStretch(Part):
    """Fits without their intercepts, which the path has."""

    columns: Annotated[Array, indices("used", within="d")]
    gaps: Annotated[Array, Numbers("strengths t", finite=False)]
    values: Annotated[Array, Numbers("height t width")]
    basis: Annotated[Array | None, Numbers("used rank")] = field(name="directions")
    filters: Annotated[Array | None, Numbers("strengths rank")] = field(name="factors")

    def restore(self, place: Place) -> PathFits:
        columns, gaps, values, basis, filters = self.attributes(place).values()
        place.require((basis is None) == (filters is None), "needs both directions and factors, or neither")
        expected = (*gaps.shape, len(columns)) if basis is None else (1, gaps.shape[1], basis.shape[1])
        place.at("values").require(values.shape == expected, f"must have the shape {expected}")
        centre, levels = np.zeros((2, place.known["d"])), np.zeros((2, *gaps.shape))
        if basis is None:
            return Fits(columns, values, gaps, centre, levels)
        return FactoredFits(columns, values[0], filters, basis, gaps, centre, np.zeros((2, gaps.shape[1])))


class SavedPenalty(Part):
    holds = Penalty
    l1_ratio: Annotated[Array, Numbers(signed=False)]
    standardize: bool
    weights: Annotated[Array | None, magnitudes("d")] = field(name="penalty_weights")
    toward: Annotated[Array | None, Numbers("d")] = field(name="shrink_toward")
    bounds: Annotated[tuple[Array, Array] | None, Numbers("d", finite=False)]
    matrix: Annotated[Array | None, Numbers("terms d")] = field(name="penalty_matrix")
    groups: Annotated[Array | None, indices("d", within="d")] = field(default=None, name="column_groups")
    labels: list[str | int] | None = field(default=None, name="group_labels")
    multi_task: bool = False

    def restore(self, place: Place) -> Penalty:
        parts = self.attributes(place)
        used = [] if self.groups is None else np.unique(parts["groups"]).tolist()
        place.at("group_labels").require(used == list(range(len(self.labels or ()))), "must name each group")
        parts["labels"] = None if self.labels is None else tuple(self.labels)
        return Penalty(**parts)


class SavedPath(Part):
    holds = Path
    lams: Annotated[Array, magnitudes("lams")]
    dfs: Annotated[Array | None, Numbers("lams")]
    _penalty: SavedPenalty
    _scales: Annotated[Array, Numbers("d", signed=False)]
    intercepts: Annotated[Array, Numbers("lams T")]
    _pieces: list[SavedStretch] = field(name="stretches")
    _order: list[Count]

    @classmethod
    def of(cls, path: Any, place: Place, /, **given: Any) -> Self:
        stretches = [SavedStretch.of(piece, place, **_compact(piece)) for piece in path._pieces]
        order = np.arange(sum(len(piece.gaps) for piece in path._pieces))[path._order]
        return super().of(path, place, _pieces=stretches, _order=order.tolist())

    def restore(self, place: Place) -> Path:
        parts, order = self.attributes(place), np.array(self._order, np.intp)
        count = sum(len(piece.gaps) for piece in parts["_pieces"])
        fitting = 0 < len(order) == len(parts["lams"]) and order.max() < count
        place.at("order").require(fitting, "must give a stored fit for each of the lams")
        parts.update(_order=order, names=place.known["names"], _targets=slice(None) if "T" in place.known else 0)
        return Path(_dfs=parts.pop("dfs"), **parts)


class SavedSubsetPath(Part):
    holds = SubsetPath
    sizes: list[Count]
    training_error: Annotated[Array, magnitudes("sizes")]
    subsets: list[list[Count]]
    aic: Annotated[Array, Numbers("sizes", finite=False)]
    bic: Annotated[Array, Numbers("sizes", finite=False)]
    held_out_error: Annotated[Array | None, magnitudes("sizes")]
    lower_bound: Annotated[Array | None, Numbers("sizes", finite=False)]
    _scales: Annotated[Array, magnitudes("d")]
    intercepts: Annotated[Array, Numbers("sizes")]
    _fits: SavedStretch

    @classmethod
    def of(cls, path: Any, place: Place, /, **given: Any) -> Self:
        return super().of(path, place, _fits=SavedStretch.of(path._fits, place, basis=None, filters=None))

    def restore(self, place: Place) -> SubsetPath:
        parts = self.attributes(place)
        agree = len(self.sizes) == len(self.subsets) == len(parts["aic"]) == len(parts["_fits"].gaps)
        place.require(agree and self._fits.basis is None, "must hold one fit for each of its sizes")
        subsets = [np.array(subset, np.intp) for subset in self.subsets]
        place.at("subsets").require(all((each < place.known["d"]).all() for each in subsets), "names an absent column")
        parts.update(sizes=np.array(self.sizes, np.intp), subsets=subsets, names=place.known["names"])
        return SubsetPath(**parts)


def _compact(fits: PathFits) -> dict[str, Any]:
    """A stretch's fields: only the columns that move, and a truncated SVD of a long dense stretch.

    Ridge's coefficients are so smooth in lam that a few directions hold the whole path.
    """
    if isinstance(fits, FactoredFits):
        return {"values": fits.loadings[None]}
    whole = joined([each for _, each in fits.pieces()], axis=1)
    columns, values = whole.columns, whole.values
    if not (moved := values.any(axis=(0, 1))).all():
        columns, values = columns[moved], values[:, :, moved]
    plain = {"columns": columns, "values": values, "basis": None, "filters": None}
    strengths, targets, used = values.shape
    if values.size <= MOST_UNFACTORED or not values.all():  # Zeros must stay exact.
        return plain
    flat = values.reshape(strengths, targets * used)
    units = np.abs(flat).max(axis=0)  # Neither a column's units nor a strong penalty may hide an error.
    heights = np.abs(flat / units).max(axis=1, keepdims=True)
    with one_blas_thread():  # Threads only slow the factoring of so flat a matrix.
        left, lengths, right = np.linalg.svd(flat / units / heights, full_matrices=False)
    rank = np.count_nonzero(lengths * np.abs(right).max(axis=1) > FACTOR_PRECISION)
    if rank * targets >= strengths:
        return plain
    return {
        "columns": columns,
        "values": np.tile(np.eye(targets), rank)[None],
        "basis": (right[:rank] * units).reshape(rank * targets, used).T,  # Each target has its own directions.
        "filters": np.repeat(left[:, :rank] * lengths[:rank] * heights, targets, axis=1),
    }
