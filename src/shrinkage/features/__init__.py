"""Bases of one column, and ways to make up rows."""
