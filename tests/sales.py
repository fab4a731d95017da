"""A small table with one column of each role, and a target whose truth is known."""

import numpy as np
import pandas as pd

CITIES = {"Bern": 0.0, "Chur": -3.0, "Sion": 4.0}


def sales(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 1000,
            "city": rng.choice(list(CITIES), rows),
            "area": rng.normal(80, 10, rows).round(1),
            "age": rng.integers(0, 50, rows).astype(float),
            "lift": rng.choice(["yes", "no"], rows),
            "sold": (np.datetime64("2020-01-01") + rng.integers(0, 900, rows)).astype(str),
            "agent": rng.choice([f"agent {k}" for k in range(12)], rows),
            "copies": rng.integers(0, 4, rows),
        }
    )
    truth = 20 + frame.city.map(CITIES) + 0.5 * frame.area - 0.1 * frame.age + 2 * (frame.lift == "yes")
    frame["price"] = (truth + rng.normal(size=rows)).round(3)
    frame.loc[rng.random(rows) < 0.05, "age"] = np.nan
    return frame


def numbers(rows=120, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * np.geomspace(0.1, 100, columns)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(columns)])
    return frame.assign(y=20 * X[:, 0] - X[:, 2] + rng.normal(size=rows))


def curved(rows=400, seed=0):
    """A table that lines fit badly: it has a wave, and a slope that differs between sites."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"dose": rng.uniform(0, 9, rows), "age": rng.uniform(20, 60, rows)})
    frame["site"], frame["paid"] = rng.choice(["north", "south", "west"], rows), rng.choice(["yes", "no"], rows)
    slope = 0.05 + 0.1 * (frame.site == "west")
    truth = 4 * np.sin(frame.dose) + slope * (frame.age - 40) + (frame.paid == "yes")
    return frame.assign(y=truth + 0.3 * rng.normal(size=rows))
