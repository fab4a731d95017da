"""Checks of an additive model's terms, whose structs are those of `features/`."""

import numpy as np

from shrinkage.features.splines import WIDTH, Levels, Spline
from shrinkage.features.terms import grid
from shrinkage.models.additive import AdditiveModel
from shrinkage.saving.schema import Place


def check_terms(model: AdditiveModel, place: Place) -> None:
    terms, outputs = model.terms_, model.loss_.outputs
    place.at("intercepts").require(len(terms.intercepts) == outputs, "must have one entry for each output")
    place.require(len(model.labels_) == model.n_features_in_, "must have a list of labels for each column")
    for k, term in enumerate(terms.terms):
        at, bases = place.at("terms").at(k), term.bases
        at.require(
            len(bases) == len(term.kinds) == len(term.bulk) in (1, 2), "must have one basis or two, each with its kind"
        )
        at.require(all(_is_sound(basis, model) for basis in bases), "has an impossible basis")
        size = int(np.prod([basis.size for basis in bases]))
        at.at("coefs").require([*map(len, term.coefs)] == [size] * outputs, f"must be {outputs} × {size}")
        at.at("means").require(len(term.means) == outputs, "must have one entry for each output")
        curve = len(bases) == 1 and isinstance(bases[0], Spline)
        at.at("slopes").require(
            len(term.slopes) in (0, curve * outputs), "must have one entry for each output, or none"
        )
        banded = [len(grid(bases[0]))] * outputs * (len(bases) == 1)
        at.at("deviations").require([*map(len, term.deviations)] == banded, "must follow the basis")
        at.require(np.prod([getattr(basis, "degree", 0) + 1 for basis in bases]) <= WIDTH, "has too high a degree")


def _is_sound(basis: Spline | Levels, model: AdditiveModel) -> bool:
    points = basis.knots if isinstance(basis, Spline) else basis.values
    if not (points and (np.diff(points) > 0).all() and 0 <= basis.column < model.n_features_in_):
        return False
    if isinstance(basis, Spline):
        return 1 <= basis.degree < basis.size and (basis.period is None or basis.period > 0)
    count = {"weekday": 7, "missing": 2}.get(basis.of, len(model.labels_[basis.column]))
    return not count or 0 <= points[0] <= points[-1] < count
