"""Transforms that make altered copies of images, each stored as one flat row of X.

`shape` is (height, width) or (height, width, channels), in the order that `reshape` uses. Left out, the
images are taken to be square. What moves in from outside the frame is 0, and sparse rows stay sparse.
"""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import product
from numbers import Integral, Real

import numpy as np
from scipy import sparse, special
from sklearn.utils import check_array

from shrinkage.arrays import Floats, Matrix


@dataclass(frozen=True, kw_only=True)
class Shift:
    """Move every image by a number of pixels. Negative numbers go left or up, and fractions interpolate.

    Parameters
    ----------
    right, down : float, default=0
        The move, in pixels.
    shape : tuple of int, default=None
        (height, width) or (height, width, channels). By default the images are square.
    """

    right: float = 0
    down: float = 0
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _check_finite(right=self.right, down=self.down)

    def __call__(self, X: Matrix) -> Matrix:
        return _move(X, self.shape, degrees=0, down=self.down, right=self.right)


@dataclass(frozen=True)
class Rotate:
    """Turn every image counterclockwise about its centre, interpolating bilinearly.

    Parameters
    ----------
    degrees : float
        The angle.
    shape : tuple of int, default=None
        (height, width) or (height, width, channels). By default the images are square.
    """

    degrees: float
    _: KW_ONLY
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _check_finite(degrees=self.degrees)

    def __call__(self, X: Matrix) -> Matrix:
        return _move(X, self.shape, degrees=self.degrees, down=0, right=0)


@dataclass(frozen=True)
class Noise:
    """Add normal noise to every value.

    Parameters
    ----------
    scale : float
        The noise's standard deviation.
    random_state : int, default=0
        Each seed gives its own copy.
    """

    scale: float
    _: KW_ONLY
    random_state: int = 0

    def __post_init__(self) -> None:
        _check_finite(scale=self.scale)
        if self.scale < 0:
            raise ValueError(f"scale must be at least 0, not {self.scale!r}.")

    def __call__(self, X: Matrix) -> Floats:
        if sparse.issparse(X):
            raise ValueError("Noise would fill every zero of a sparse X: pass X.toarray() if that is meant.")
        values: Floats = check_array(X, dtype=np.float64)
        return values + np.random.default_rng(self.random_state).normal(0, self.scale, values.shape)


def _move(X: Matrix, shape: tuple[int, ...] | None, *, degrees: float, down: float, right: float) -> Matrix:
    """Rotate, then shift. The map is linear in the pixels, so all images take one sparse product."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    height, width, channels = _frame(shape, X.shape[1])
    middle_row, middle_column = (height - 1) / 2, (width - 1) / 2
    pixels = np.arange(height * width)
    below = pixels // width - down - middle_row
    beside = pixels % width - right - middle_column
    cos, sin = special.cosdg(degrees), special.sindg(degrees)  # exact at quarter turns
    source_row = middle_row + cos * below + sin * beside
    source_column = middle_column - sin * below + cos * beside

    resample = sparse.csr_array((len(pixels), len(pixels)))  # source pixel × new pixel
    top, left = np.floor(source_row), np.floor(source_column)
    for row, column in product((top, top + 1), (left, left + 1)):
        weight = (1 - np.abs(source_row - row)) * (1 - np.abs(source_column - column))
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        source = (row * width + column)[inside].astype(np.intp)
        resample += sparse.csr_array((weight[inside], (source, pixels[inside])), shape=resample.shape)
    return X @ sparse.kron(resample, sparse.eye_array(channels), format="csr")


def _frame(shape: tuple[int, ...] | None, values: int) -> tuple[int, int, int]:
    """The height, width and channels of an image with that many values."""
    if shape is None:
        side = math.isqrt(values)
        if side * side != values:
            raise ValueError(f"Rows of {values} values are not square images: give shape=(height, width).")
        return side, side, 1
    if np.shape(shape) not in ((2,), (3,)) or not all(isinstance(n, Integral) and n > 0 for n in shape):
        raise ValueError(f"shape must be (height, width) or (height, width, channels), not {shape!r}.")
    if math.prod(shape) != values:
        raise ValueError(f"Images of shape {shape} have {math.prod(shape)} values, but X's rows have {values}.")
    return shape[0], shape[1], math.prod(shape[2:])


def _check_finite(**numbers: object) -> None:
    for name, value in numbers.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value!r}.")
