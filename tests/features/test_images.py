import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse

from shrinkage.features.images import Noise, Rotate, Shift

SQUARES = np.random.default_rng(0).random((50, 64))


def test_shift_moves_the_pixels_and_fills_with_zeros():
    assert_array_equal(Shift(right=1, down=-1, shape=(2, 3))([[1, 2, 3, 4, 5, 6]]), [[0, 4, 5, 0, 0, 0]])
    assert_array_equal(Shift(right=0.5, shape=(1, 3))([[2, 4, 8]]), [[1, 3, 6]])


@pytest.mark.parametrize("quarters", range(-1, 4))
def test_quarter_turns_are_exact(quarters):
    turned = np.rot90(SQUARES.reshape(-1, 8, 8), quarters, axes=(1, 2))
    assert_array_equal(Rotate(90 * quarters)(SQUARES), turned.reshape(-1, 64))


def test_rotation_of_oblong_colour_images_agrees_with_scipy():
    images = np.random.default_rng(0).random((4, 5, 7, 3))
    turned = ndimage.rotate(images, 17, axes=(1, 2), reshape=False, order=1, mode="grid-constant")
    assert_allclose(Rotate(17, shape=(5, 7, 3))(images.reshape(4, -1)), turned.reshape(4, -1), atol=1e-12)


def test_sparse_images_stay_sparse():
    assert_allclose(Rotate(10)(sparse.csc_array(SQUARES)).toarray(), Rotate(10)(SQUARES))


def test_noise_has_its_scale_and_follows_its_seed():
    assert np.std(Noise(3)(SQUARES) - SQUARES) == pytest.approx(3, rel=0.05)
    assert not np.allclose(Noise(3)(SQUARES), Noise(3, random_state=1)(SQUARES))


@pytest.mark.parametrize("transform", [Shift(down=1), Rotate(10), Noise(0.1)])
def test_a_pickled_transform_repeats_itself_and_leaves_its_input(transform):
    X = SQUARES.copy()
    assert_array_equal(transform(X), pickle.loads(pickle.dumps(transform))(X))
    assert_array_equal(X, SQUARES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Shift(right=1)(np.ones((2, 6))), "not square"),
        (lambda: Rotate(5, shape=(3, 3))(SQUARES), "have 9 values, but X's rows have 64"),
        (lambda: Rotate(5, shape=64)(SQUARES), "shape must be"),
        (lambda: Rotate(np.nan), "degrees must be a finite number"),
        (lambda: Noise(-1), "at least 0"),
        (lambda: Noise(1)(sparse.csr_array(SQUARES)), "sparse"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
