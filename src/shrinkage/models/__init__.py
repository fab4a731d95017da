"""Thin scikit-learn estimators over the solvers, and their saved form."""
