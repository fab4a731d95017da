"""Each experiment shows what it claims to. The published figures are from the Learning From Data lectures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shrinkage.lab.catalogue import find

STANDARD_ERRORS = 4


def numbers(name, **options):
    return find(name).run(**options).numbers


def test_interpolants_fit_exactly_and_each_has_the_least_of_its_own_norm():
    training, true, norm, weighted = np.array(list(numbers("interpolants").values())).T
    assert training[:4].max() < 1e-18 < training[4] < training[5]
    assert (norm[:3].argmin(), weighted[:3].argmin(), true.argmin()) == (1, 2, 4)
    assert_allclose(weighted[3], weighted[2])


def test_two_points_match_the_published_bias_and_variance():
    # The line's are the exact values behind the published 0.21 and 1.69. Each may be off by its rounding.
    published = (0.5, 0.25, 0), (0.207, 1.676, 0.0005), (0.23, 0.33, 0.005)
    for result, (bias, variance, rounding) in zip(numbers("two-points").values(), published, strict=True):
        assert abs(result.bias - bias) < STANDARD_ERRORS * result.bias_se + rounding
        assert abs(result.variance - variance) < STANDARD_ERRORS * result.variance_se + rounding
        assert max(result.bias_se / bias, result.variance_se / variance) < 0.04


def test_overfitting_gives_way_to_underfitting():
    found = numbers("overfitting")
    assert (np.diff(found["training error"]) > 0).all()
    assert found["true error"].argmin() == found["median true error"].argmin() == 2


def test_noise_matches_the_published_expected_errors():
    published = [
        [0.918, 0.815, 0.770, 0.750, 0.757],
        [0.496, 0.452, 0.440, 0.445, 0.472],
        [0.074, 0.090, 0.110, 0.140, 0.187],
        [0.326, 0.282, 0.271, 0.279, 0.307],
        [0.587, 0.499, 0.465, 0.452, 0.460],
    ]
    found = numbers("noise")
    assert (np.abs(found["error"] - published) < STANDARD_ERRORS * found["standard error"] + 0.0005).all()
    assert found["standard error"].max() < 0.003


def test_the_gradient_opposes_the_solution_on_the_budgets_ball():
    free, hard, soft, cosine = numbers("budget").values()
    assert cosine == pytest.approx(-1, abs=1e-9)
    assert free[2] < soft[2] < hard[2]
    assert soft[3] < hard[3] < free[3]


def test_prostate_profiles_admit_cancer_volume_first_and_end_at_least_squares(data):
    frame = pd.read_csv(data / "prostate.tsv", sep="\t")
    columns = list(frame.columns[1:9])
    found = numbers("profiles", table=data / "prostate.tsv", target="LPSA", columns=columns)
    assert list(found["names"]) == columns
    assert columns[np.nonzero(found["lasso"].path_.coefs)[1][0]] == "lcavol"
    slopes = np.linalg.lstsq(frame[columns].assign(one=1), frame["lpsa"])[0][:-1]
    for model in "lasso", "ridge":
        assert_allclose(found[model].path_.coefs[-1], slopes, atol=2e-3)


def test_sparse_approximations_keep_their_bound_and_stepwise_stops_sooner():
    found = numbers("sparsity")
    assert max(found["shares"].values()) <= 1
    assert found["shares"]["equal weights"] == pytest.approx(0.5)  # √(k(d − k))/d, at k = d/2
    assert found["forward stepwise"][0] < found["lasso"][0]


def test_averaging_gains_the_members_disagreement():
    found = numbers("averaging")
    assert_allclose(found["Average"], found["mean member"] - found["disagreement"])
    assert (np.diff(found["disagreement"]) > 0).all()
    assert found["Stack"][-1] < found["Average"][-1] < found["SelectBest"][-1]


def test_bin_means_are_shrunk_as_by_made_up_rows(data):
    frame = pd.read_csv(data / "satgpa.csv")
    found = numbers("bins", table=data / "satgpa.csv", target="fy_gpa", columns=["hs_gpa"], width=0.25, strength=0.005)
    bins = frame.groupby(pd.cut(frame["hs_gpa"], np.arange(1.75, 4.6, 0.25)), observed=False)["fy_gpa"]
    assert_allclose(found["rows"], bins.count())
    assert_allclose(found["shrunk mean"], (bins.sum() + 5 * frame["fy_gpa"].mean()) / (bins.count() + 5))
    assert (found["upper"] - found["lower"]).argmax() == found["rows"].argmin()


def test_shifts_help_with_digits_and_half_turns_harm():
    (none, _), (shifts, _), (turns, _) = numbers("digits").values()
    assert shifts < none < turns
