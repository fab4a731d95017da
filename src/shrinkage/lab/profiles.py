"""The lasso admits columns one at a time, while ridge shrinks them all together."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import shrinkage as sh
from shrinkage.display.sheet import Sheet, number, printable
from shrinkage.lab.data import open_table, predictors
from shrinkage.lab.drawing import Outcome, cells, panels
from shrinkage.tabular.model import TableModel

LISTED = 20


def run(*, table: Path | None, target: str | None, columns: list[str] | None, seed: int, **reading: Any) -> Outcome:
    rows, target, source = open_table(table, target, reading)
    wanted = {target, *(predictors(rows, columns, target) if columns else rows.columns)}
    left_out = [name for name in rows.columns if name not in wanted]
    reader = TableModel(loss="squared", drop=left_out)
    known = reader.read(rows, target)
    encoding = reader.learn(known)
    data = known.source(encoding, in_memory=True)
    lasso, ridge = (kind(rule="1se", random_state=seed).fit_source(data) for kind in (sh.Lasso, sh.Ridge))
    names = tuple(map(printable, encoding.outputs.names))
    scales = np.where(np.isnan(encoding.outputs.scales), lasso.x_std_, encoding.outputs.scales)

    title = f"Coefficient profiles for {printable(target)} ({printable(source)})"
    figure, (left, right) = panels(title, 1, 2, widen=1.45, sharey=True)
    figure.set_figheight(5)
    views = (left, lasso, "budget"), (right, ridge, "lam" if ridge.path_.dfs is None else "df")
    # Labels are placed for the axes' limits, so the shared limits must be final before either is drawn.
    low = min(0, *((model.path_.coefs * scales).min() for _, model, _ in views))
    high = max(0, *((model.path_.coefs * scales).max() for _, model, _ in views))
    room = 0.05 * (high - low) or 1
    left.set_ylim(low - room, high + room)
    for ax, model, against in views:
        replace(model.path_, names=names).plot(ax, against=against, chosen=model.lam_)
        ax.set(title=f"{type(model).__name__.lower()} (dashed: one-standard-error rule)", ylabel="")
    left.set(xlabel="budget Σ |w|", ylabel="standardized coefficient")

    facts = [("data", f"{lasso.n_rows_:,} rows, {len(names):,} columns")] + [
        (
            name,
            f"lam {number(m.lam_)}, held-out RMSE {number(m.held_out_error_**0.5)}, {np.count_nonzero(m.coef_)} used",
        )
        for name, m in (("lasso", lasso), ("ridge", ridge))
    ]
    effects = np.column_stack([lasso.coef_, ridge.coef_]) * scales[:, None]
    lines = [cells(names[j], effects[j], 4) for j in np.argsort(-np.abs(effects).sum(axis=1), kind="stable")[:LISTED]]
    notes = ["Coefficients are per standard deviation of a number, and per half of an indicator's step."]
    notes += [f"{len(names) - LISTED:,} smaller ones are not listed."] * (len(names) > LISTED)
    numbers = {"names": names, "lasso": lasso, "ridge": ridge}
    return Outcome(figure, Sheet(title, facts, ["column", "lasso", "ridge"], lines, notes), numbers)
