"""Plots, tables and progress, drawn from plain arrays."""
