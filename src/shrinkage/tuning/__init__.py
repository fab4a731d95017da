"""Grids, folds and selection rules, once for all models."""
