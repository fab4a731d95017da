"""Where Newton's method starts: intercepts that match each row set's mean target."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add
from shrinkage.losses.base import LARGEST_EXPONENT, Loss
from shrinkage.solvers.newton.likelihood import Likelihood

# A null model that fits exactly counts as having this share of its curvature for its loss.
FLAT = 1e-12


def mean_targets(loss: Loss, rowsets: Sequence[RowSet]) -> tuple[Floats, Floats]:
    """Each row set's mean of what the loss predicts, and of the offset: (row sets, outputs). It checks the targets."""
    selections = [rowset.selection for rowset in rowsets]
    sums = rowsets[0].source.reduce(partial(_sums, loss, selections), add)
    means = sums / np.array([rowset.weight for rowset in rowsets])[:, None]
    return means[0], means[1]


def _sums(loss: Loss, selections: list[Selection], block: Block) -> Floats:
    loss.require_valid(block.Y[:, 0], block.positions)
    observed = loss.observed(block.Y[:, 0])
    offset = np.broadcast_to(0.0 if block.offset is None else block.offset.T, observed.shape)
    if loss.link != "identity" and (largest := np.abs(offset).max()) > LARGEST_EXPONENT / 2:
        raise ValueError(f"offset is on the {loss.link} scale, so {largest:g} is too large; take its log first.")
    return np.stack([np.array([observed @ (w := each.weights(block)), offset @ w]) for each in selections], axis=1)


def has_null_model(loss: Loss, rowsets: Sequence[RowSet]) -> Mask:
    """False where an intercept would be infinite: a class is missing, or every count is zero."""
    means = mean_targets(loss, rowsets)[0]
    with np.errstate(divide="ignore", invalid="ignore"):  # A mean of ones may miss 1 by rounding.
        return np.asarray(np.isfinite(loss.predictor(means * (1 + 1e-12))).all(axis=1))


def null_start(likelihood: Likelihood, rowsets: Sequence[RowSet]) -> tuple[Floats, float]:
    """Coefficients (row sets, outputs, d + 1), and the loss's mean curvature there on all rows."""
    loss, whole = likelihood.loss, rowsets[0]
    v = np.zeros((len(rowsets), loss.outputs, len(whole.norms) + 1))
    means, offsets = mean_targets(loss, rowsets)
    if whole.intercept:
        shift = 0.0 if likelihood.rest is None else whole.moments.mean[: len(whole.norms)] @ likelihood.rest
        v[..., -1] = loss.predictor(means) - offsets - shift
    return v, float(loss.curvature(means[0, :1], loss.predictor(means[0])[:, None]).own().mean())


def column_lengths(likelihood: Likelihood, rowsets: Sequence[RowSet], matrix: Floats | None) -> Floats:
    """(row sets, d + 1): the norms of the columns as panels hold them. They are the units of gradients."""
    d, roots = len(rowsets[0].norms), np.sqrt([[rowset.weight] for rowset in rowsets])
    apart = np.array([rowset.moments.centre[0, :d] for rowset in rowsets]) - likelihood.centre[0]
    lengths = np.hypot([rowset.norms for rowset in rowsets], apart * roots)
    # Only a penalty matrix can move a column of zeros.
    lengths = np.where(lengths > 0, lengths, roots if matrix is None else roots * np.linalg.norm(matrix, axis=0))
    return np.hstack([np.where(lengths > 0, lengths, roots), roots])
