"""From what a table's columns hold to their roles, and from its rows to a matrix."""
