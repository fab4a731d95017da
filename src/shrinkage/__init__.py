"""Regularized linear regression that is exact, tunes itself and is fast."""
