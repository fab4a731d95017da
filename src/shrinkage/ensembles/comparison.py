"""What `compare` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shrinkage.arrays import Floats
from shrinkage.display.sheet import PrintsAsSheet, Sheet, counted, number
from shrinkage.losses.base import Loss
from shrinkage.losses.measures import describe_loss, measure_of
from shrinkage.losses.squared import SQUARED
from shrinkage.models.linear import LinearModel

# Classes named above the table.
NAMED = 8


@dataclass(frozen=True)
class Entry:
    """One row of a comparison. Errors are mean deviances, on rows that played no part in fitting or tuning.

    That is the mean squared error under squared error, and twice the log loss for classes.

    Attributes
    ----------
    name : str
        The model's name in the table.
    error, standard_error : float
        The held-out error, and its standard error.
    paired_standard_error : float
        Of the difference from the best row's error.
    skill : float
        The share of the mean's error that the model removes.
    size : int
        The number of columns that `model` uses.
    seconds : float
        For all its fits; an ensemble's include its members'.
    model : regressor
        Fitted to all rows.
    fold_errors, fold_coefs, fold_intercepts : ndarray
        One entry for each of the comparison's `fold_numbers`, tuned and fitted on that fold's training rows. The
        coefficients give the linear predictor; with more than two classes they have a row for each.
    """

    name: str
    error: float
    standard_error: float
    paired_standard_error: float
    skill: float
    size: int
    seconds: float
    model: LinearModel = field(repr=False)
    fold_errors: Floats = field(repr=False)
    fold_coefs: Floats = field(repr=False)  # (folds, d), each tuned and fitted on its fold's training rows
    fold_intercepts: Floats = field(repr=False)


@dataclass(frozen=True, repr=False)
class Comparison(PrintsAsSheet):
    """It prints as a table, and gives its rows by name: `comparison["lasso"].error`.

    Attributes
    ----------
    rows : tuple of Entry
        One for each model.
    best : str
        The name of the row of least error.
    recommended : str
        That of the simplest within one paired standard error of it.
    model : regressor
        The recommended model, fitted to all rows.
    left_out : dict
        The models that could not take part, with the reason.
    loss : Loss
        Whose mean deviance the errors are.
    classes : tuple or None
        The sorted labels, if the target was taken as classes. Of two, the second is the positive class.
    fold_numbers : tuple of int
        The folds that were scored. Under a loss other than squared error, long data needs only some.
    """

    rows: tuple[Entry, ...]
    best: str
    recommended: str
    left_out: dict[str, str]
    loss: Loss = SQUARED
    classes: tuple[Any, ...] | None = None
    fold_numbers: tuple[int, ...] = ()

    @property
    def model(self) -> LinearModel:
        """The recommended model, fitted to all rows."""
        return self[self.recommended].model

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.rows)

    def __getitem__(self, name: str) -> Entry:
        return {row.name: row for row in self.rows}[name]

    def sheet(self) -> Sheet:
        measure = measure_of(self.loss)
        rows = [
            [
                row.name + " *" * (row.name == self.recommended),
                number(measure.of(row.error)),
                number(measure.standard_error(row.error, row.standard_error), 2),
                f"{round(row.skill, 3) + 0.0:.3f}" if row.skill > -10 else number(row.skill, 2),
                f"{row.size:,}",
                f"{row.seconds:.2f}",
            ]
            for row in self.rows
        ]
        why = f"the simplest within one paired standard error of the best ({self.best})"
        notes = [f"* Recommended: {self.recommended}, {'the best' if self.best == self.recommended else why}."]
        notes += [f"Left out: {name}. {reason}" for name, reason in self.left_out.items()]
        folds = len(self.rows[0].fold_errors)
        title = f"Held-out error on {counted(folds, 'fold')}, with all tuning done inside each"
        return Sheet(
            title, self._facts(), ["model", measure.name, "std. error", "skill", "size", "seconds"], rows, notes
        )

    def _facts(self) -> list[tuple[str, str]]:
        if self.classes is None:
            return [("loss", describe_loss(self.loss))] * (self.loss != SQUARED)
        labels = [str(label) for label in self.classes]
        if len(labels) == 2:
            return [("target", f"2 classes, {labels[0]} and {labels[1]}; the positive class is {labels[1]}")]
        return [("target", f"{len(labels):,} classes: {', '.join(labels[:NAMED])}" + ", …" * (len(labels) > NAMED))]
