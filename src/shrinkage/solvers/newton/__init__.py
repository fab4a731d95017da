"""Proximal Newton, which brings every other loss to the quadratic solvers."""
