"""The table of experiments, and the one place where their options are checked.

An experiment is a module named for its row, with a function `run` that takes the row's options and returns an
`Outcome`. Modules are imported when they run, so that listing them is quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkage.display.sheet import Sheet

if TYPE_CHECKING:
    from shrinkage.lab.drawing import Outcome


@dataclass(frozen=True)
class Option:
    """A default (None leaves it to the experiment), and for a number the range within which a run stays quick."""

    default: Any = None
    least: float | None = None
    most: float = 0


@dataclass(frozen=True)
class Experiment:
    name: str
    shows: str
    options: Mapping[str, Option]

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option's value: the given one, once checked, or else the default."""
        for name, value in given.items():
            if (option := self.options.get(name)) is None:
                known = ", ".join(map(flag, self.options))
                raise ValueError(f"The experiment {self.name} has no use for {flag(name)}; it takes {known}.")
            if option.least is not None and not option.least <= value <= option.most:
                allowed = f"from {option.least:,.10g} to {option.most:,.10g}"
                raise ValueError(f"{flag(name)} must be {allowed} in the experiment {self.name}, not {value}.")
        return {name: given.get(name, option.default) for name, option in self.options.items()}

    def run(self, **given: Any) -> "Outcome":
        from shrinkage.runtime.threads import one_blas_thread

        settings = self.settings(given)
        module = import_module(f"shrinkage.lab.{self.name.replace('-', '_')}")
        with one_blas_thread():  # Between fits, products are small: more threads gain nothing, and may stall.
            outcome: Outcome = module.run(**settings)
        return outcome


def flag(option: str) -> str:
    return "--column" if option == "columns" else "--" + option.replace("_", "-")


_SEED = {"seed": Option(0, 0, 2**32 - 1)}


def _samples(default: int, least: int, most: int) -> dict[str, Option]:
    """The options of every experiment that draws its rows at random."""
    return {"samples": Option(default, least, most)} | _SEED


def _noise(default: float | None) -> dict[str, Option]:
    return {"noise": Option(default, 0, 100)}


def _strength(default: float | None) -> dict[str, Option]:
    return {"strength": Option(default, 1e-9, 1e6)}


_TABLE = dict.fromkeys(
    ("table", "target", "columns", "encoding", "separator", "decimal", "date_format", "sheet", "header_row"), Option()
)

EXPERIMENTS = (
    Experiment(
        "interpolants",
        "many curves pass through the same points, and a penalty chooses among them",
        _samples(32, 2, 199) | _noise(0.2) | {"order": Option(32, 1, 100)} | _strength(0.1),
    ),
    Experiment(
        "two-points",
        "bias and variance of a constant, a line and a line with weight decay",
        _samples(2, 2, 1000) | _noise(0.0) | _strength(0.1),
    ),
    Experiment(
        "overfitting",
        "a polynomial on few noisy points, from overfitting to underfitting",
        _samples(10, 2, 500) | _noise(0.2) | {"order": Option(9, 1, 50)} | _strength(1.0),
    ),
    Experiment(
        "noise",
        "stochastic and deterministic noise both call for more regularization",
        _samples(30, 2, 200) | _noise(0.5**0.5) | {"order": Option(15, 1, 40)} | _strength(2.0),
    ),
    Experiment(
        "budget",
        "the soft order constraint: a budget for the weights, with lam as its multiplier",
        _samples(15, 4, 10_000) | _noise(0.3) | {"order": Option(10, 3, 50)} | _strength(None),
    ),
    Experiment("profiles", "lasso beside ridge coefficient profiles, on any table", _TABLE | _SEED),
    Experiment(
        "sparsity",
        "few terms approximate a fit of small L1 norm; lasso against stepwise",
        _samples(100, 20, 2000) | _noise(1.0) | {"order": Option(200, 10, 500)},
    ),
    Experiment(
        "averaging",
        "averaging against selection and stacking, as members grow more different",
        _samples(60, 20, 2000) | _noise(1.0) | _strength(0.05),
    ),
    Experiment(
        "bins",
        "bin means shrunk toward the overall mean, with the posterior band",
        _TABLE | {"width": Option(None, 1e-100, 1e100)} | _strength(None),
    ),
    Experiment(
        "digits",
        "handwritten digits with helpful and with harmful augmentation",
        _samples(100, 20, 1500) | _noise(0.0) | _strength(None),
    ),
)


def find(name: str) -> Experiment:
    """By name or by number."""
    for number, experiment in enumerate(EXPERIMENTS, 1):
        if name.lower().replace("_", "-") in (experiment.name, str(number)):
            return experiment
    names = ", ".join(experiment.name for experiment in EXPERIMENTS)
    raise ValueError(f"There is no experiment {name!r}; choose from {names}, or give its number, list or all.")


def listing() -> Sheet:
    facts = [(f"{number:>2} {each.name}", each.shows) for number, each in enumerate(EXPERIMENTS, 1)]
    return Sheet("Experiments", facts, notes=["Run one with: shrinkage lab NAME --out DIR"])
