"""The structs of what a fit leaves behind: intervals, the tuning curve, the Bayesian summary and a comparison."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import UNSET, Meta, field

from shrinkage.designs.condensed import Condensed
from shrinkage.ensembles.comparison import Comparison, Entry
from shrinkage.inference.conformal import Band, ConformalIntervals
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.losses.squared import SQUARED
from shrinkage.models.labels import labels_of
from shrinkage.models.results import CrossValidation
from shrinkage.saving.arrays import Array, Count
from shrinkage.saving.losses import SavedClasses, SavedClassLoss, SavedRegressionLoss
from shrinkage.saving.parameters import LeftOut
from shrinkage.saving.schema import Numbers, Part, Place, indices, magnitudes, optional


class SavedBand(Part):
    holds = Band
    knots: Annotated[Array, Numbers("knots")] = field(name="predictions")
    levels: Annotated[Array, Numbers("band_levels", signed=False)]
    bounds: Annotated[Array, Numbers("2 band_levels knots")]

    def restore(self, place: Place) -> Any:
        band = super().restore(place)
        _require_rising(band.knots, place.at("predictions"))
        _require_rising(band.levels, place.at("levels"))
        place.at("levels").require(band.levels[-1] < 1, "must be below 1")
        return band


class SavedQuantiles(Part, tag_field="kind", tag="held-out residuals"):
    holds = ConformalIntervals
    levels: Annotated[Array, Numbers("levels", signed=False)]
    sizes: Annotated[Array, magnitudes("levels t")] = field(name="half_widths")
    power: Annotated[float, Meta(ge=1, le=2)] = optional()
    bands: tuple[SavedBand | None, ...] = optional()

    @classmethod
    def of(cls, table: Any, place: Place, /, **given: Any) -> Self:
        return super().of(table, place, power=table.power or UNSET, bands=table.bands or UNSET)

    def restore(self, place: Place) -> Any:
        table = super().restore(place)
        _require_rising(table.levels, place.at("levels"))
        place.at("bands").require(len(table.bands) in (0, table.sizes.shape[1]), "must have one for each target")
        return table


def _require_rising(values: Any, place: Place) -> None:
    place.require(len(values) and (np.diff(values) >= 0).all(), "must rise")


class SavedGaussian(Part, tag_field="kind", tag="gaussian"):
    holds = GaussianSpread
    centre: Annotated[Array, Numbers("2 d")]
    basis: Annotated[Array, Numbers("d rank")] = field(name="directions")
    variances: Annotated[Array, Numbers("rank")] = field(name="direction_variances")
    prior: Annotated[Array, Numbers("d", signed=False)] = field(name="column_variances")
    level: Annotated[Array, Numbers(signed=False)] = field(name="variance_at_centre")
    noise: Annotated[Array, Numbers("t", signed=False)] = field(name="noise_variances")
    degrees: Annotated[Array | None, Numbers(signed=False)] = field(name="degrees_of_freedom")
    drift: Annotated[Array | None, Numbers("d drifts")] = optional()
    own: Annotated[Array | None, Numbers("rank", signed=False)] = optional("total_variances")


class SavedTuning(Part):
    holds = CrossValidation
    parameter: Literal["lam", "size"]
    candidates: Annotated[Array, magnitudes("candidates")]
    error: Annotated[Array, magnitudes("candidates | candidates S")]
    standard_error: Annotated[Array, magnitudes("candidates | candidates S")]
    chosen: Annotated[Array, indices("| S", within="candidates")]
    baseline_error: Annotated[Array, magnitudes("S")]
    folds: Count
    leave_one_out: bool
    measure: str = optional()

    def restore(self, place: Place) -> Any:
        curve = super().restore(place)
        agree = curve.error.shape == curve.standard_error.shape and np.ndim(curve.chosen) == curve.error.ndim - 1
        place.require(agree, "has curves for each target in some parts only")
        return curve


class SavedCondensed(Part):
    """What `partial_fit` needs. The factor is made triangular, which leaves the cross-products and no single row."""

    holds = Condensed
    weight: Annotated[Array, Numbers(signed=False)]
    rows: Count
    centre: Annotated[Array, Numbers("2 d+t")] = field(name="means")
    factor: Annotated[Array, Numbers("height d+t")]

    @classmethod
    def of(cls, seen: Any, place: Place, /, **given: Any) -> Self:
        return super().of(seen, place, factor=np.linalg.qr(seen.factor, mode="r"))


class SavedEntry(Part):
    """Without its model and its folds' coefficients, which would multiply the file's size."""

    holds = Entry
    name: str
    error: Annotated[Array, magnitudes()]
    standard_error: Annotated[Array, magnitudes()]
    paired_standard_error: Annotated[Array, magnitudes()]
    skill: Annotated[Array, Numbers(finite=False)]
    size: Count
    seconds: Annotated[Array, magnitudes()]
    fold_errors: Annotated[Array, magnitudes("folds")]

    def restore(self, place: Place) -> Any:
        absent: Any = LeftOut("a model that was not kept")
        return Entry(**self.attributes(place), model=absent, fold_coefs=np.empty(0), fold_intercepts=np.empty(0))


class SavedComparison(Part):
    holds = Comparison
    rows: tuple[SavedEntry, ...]
    best: str
    recommended: str
    left_out: dict[str, str]
    loss: SavedRegressionLoss | SavedClassLoss = optional()
    classes: SavedClasses | None = optional()
    fold_numbers: tuple[Count, ...] = optional()

    @classmethod
    def of(cls, table: Any, place: Place, /, **given: Any) -> Self:
        if table.loss == SQUARED:  # Every fold was scored.
            return super().of(table, place, loss=UNSET, classes=UNSET, fold_numbers=UNSET)
        classes = table.classes and SavedClasses.of(np.array(table.classes), place.at("classes"))
        return super().of(table, place, classes=classes)

    def restore(self, place: Place) -> Any:
        names = {row.name for row in self.rows}
        place.require({self.best, self.recommended} <= names, "names a model that it has no row for")
        table = super().restore(place)
        classes = None if table.classes is None else labels_of(table.classes)
        numbers = table.fold_numbers or tuple(range(len(table.rows[0].fold_errors)))
        return replace(table, classes=classes, fold_numbers=numbers)
