import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from shrinkage.lab import profiles


def test_a_column_has_one_colour_in_both_panels(tmp_path):
    """With more columns than labels, and correlated ones, the lasso and ridge label different sets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 19)) + 4 * rng.normal(size=(80, 1))
    pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1) + 3 * rng.normal(size=80)).to_csv(
        tmp_path / "t.csv", index=False
    )
    figure = profiles.run(table=tmp_path / "t.csv", target="y", columns=None, seed=0).figure
    left, right = ({text.get_text(): to_hex(text.get_color()) for text in ax.texts} for ax in figure.axes)
    assert left.keys() != right.keys()
    assert len(set((left | right).values())) == len(left | right)
    assert all(left[name] == right[name] for name in left.keys() & right.keys())
