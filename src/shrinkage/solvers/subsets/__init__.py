"""Subset selection: greedy, and by branch and bound."""
