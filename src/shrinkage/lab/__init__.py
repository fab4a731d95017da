"""Experiments that show what regularization does, computed through the public API."""
