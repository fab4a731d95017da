"""Penalized additive models: local bases, with strengths chosen by the evidence."""
