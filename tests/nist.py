"""NIST's linear regression reference sets, and the digits that a fit gets right."""

import re

import numpy as np

# The digits of the exact solution once the inputs are rounded to float64.
LIMITS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Filip": 7.6,
    "Longley": 14.6,
    "Wampler1": 15,
    "Wampler2": 13.2,
    "Wampler3": 15,
    "Wampler4": 15,
    "Wampler5": 15,
}


def read(folder, name):
    """X, y, whether there is an intercept, and the certified estimates with their standard deviations."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s+\S+\s+\S+\s*$", line)], float)
    table, intercept = np.loadtxt(lines[60:]), not name.startswith("NoInt")
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - intercept)
    return X, table[:, 0], intercept, certified


def digits(estimates, certified):
    return -np.log10(max(np.abs(np.asarray(estimates) / certified - 1).max(), 1e-15))
