from fractions import Fraction

import numpy as np
import pytest

from shrinkage.tables.encoding.moments import Moments

NOISE = np.random.default_rng(0).exponential(size=300)
EARLY = np.arange(300) < 100


@pytest.mark.parametrize("weights", [np.ones(300), np.where(EARLY, 1e-20, 1.0), 1.0 * ~EARLY])
@pytest.mark.parametrize(
    "values",
    [NOISE, NOISE + 1e9, np.sort(NOISE), NOISE - 1e8 * EARLY, np.where(EARLY, np.nan, NOISE), np.full(300, 0.1)],
)
def test_moments_are_those_of_exact_arithmetic(values, weights):
    pairs = [(Fraction(x), Fraction(w)) for x, w in zip(values, weights, strict=True) if not np.isnan(x)]
    mean = sum(x * w for x, w in pairs) / sum(w for _, w in pairs)
    exact = [mean, *(sum(w * (x - mean) ** power for x, w in pairs) for power in (2, 3))]
    found = Moments.of([values], weights)[0]
    assert [*found.mean, *found.squares, *found.cubes] == pytest.approx(list(map(float, exact)), rel=1e-11, abs=0)


def test_extremes_pass_over_missing_cells_of_either_sign():
    holed = np.where(np.arange(300) % 7, NOISE - 1, np.where(EARLY, np.nan, -np.nan))
    found, missing = Moments.of([holed, -NOISE, np.full(300, np.nan)], None)
    assert missing.tolist() == [43, 0, 300]
    assert found.low.tolist() == [np.nanmin(holed), -NOISE.max(), np.inf]
    assert found.high.tolist() == [np.nanmax(holed), -NOISE.min(), -np.inf]
    assert found.least.tolist() == [holed[holed > 0].min(), np.inf, np.inf]
