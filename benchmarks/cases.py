"""The table of cases. A new case is one line."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from benchmarks.problems import (
    ames,
    autoregressive,
    caravan,
    digits,
    equicorrelated,
    gasoline,
    permeability,
    pose,
    riboflavin,
    spectra,
    word_counts,
)

# Shrunken problems keep enough rows for ten folds, and enough columns to choose among.
FEWEST_ROWS, FEWEST_COLUMNS = 100, 12


@dataclass(frozen=True)
class Data:
    """A recipe for a problem: a generator, its rows and columns, and its other arguments."""

    label: str
    generator: Callable
    shape: tuple[int, ...] = ()
    arguments: tuple = ()
    posing: tuple = ()

    def but(self, label="", **posing):
        """The same data with other arguments to `pose`."""
        label = ", ".join(filter(None, [self.label, label]))
        return replace(self, label=label, posing=tuple((dict(self.posing) | posing).items()))

    def build(self, scale=1):
        fewest = FEWEST_ROWS, FEWEST_COLUMNS
        shape = [max(round(size * scale), least) for size, least in zip(self.shape, fewest, strict=False)]
        posing = dict(self.posing)
        if "size" in posing:
            posing["size"] = min(posing["size"], shape[1] // 2)
        return pose(*self.generator(*shape, **dict(self.arguments)), **posing)


def data(generator, n, p, label="", smallest=1e-3, **arguments):
    return Data(f"{n:,} × {p:,}", generator, (n, p), tuple(arguments.items())).but(label, smallest=smallest)


@dataclass(frozen=True)
class Case:
    """A task on some data, to be done `target` times as fast as the fastest accurate peer.

    Peers run in the order given, so the one expected to be fastest comes first. With a `yardstick`, the
    target refers to that solver at its defaults instead. No run may take more than `limit` seconds.
    A task whose name ends in "memory" has as its target the largest share of X that it may allocate.
    """

    task: str
    data: Data
    target: float = 1
    peers: tuple[str, ...] = ()
    yardstick: str | None = None
    limit: float = 60

    @property
    def name(self):
        return f"{TITLES[self.task]}: {self.data.label}"


TITLES = {
    "path": "path",
    "tune": "10-fold tuning",
    "fixed": "one lam",
    "relax": "relaxed lasso, tuned",
    "leave_one_out": "ridge leave-one-out",
    "many_targets": "ridge, 5 folds",
    "least_squares": "least squares",
    "huber": "one Huber fit",
    "bayesian": "Bayesian regression",
    "stepwise": "forward stepwise",
    "best_subset": "best subset of every size",
    "stack": "stack of ridge, lasso and OMP",
    "predict": "predict",
    "memory": "memory beyond X",
    "lasso_memory": "lasso's memory, against a dense X",
    "start": "command line",
    "first_start": "command line, first run ever",
}

GLMNET, ADELIE, GRAM, SKLEARN = "glmnet", "adelie", "adelie, handed XᵀX", "scikit-learn"
OTHERS = "celer", "skglm"

SMALL = data(equicorrelated, 400, 12, smallest=1e-4, correlation=0.3)
TALL = data(equicorrelated, 200_000, 200, smallest=1e-4, correlation=0.5)
CHAIN = data(autoregressive, 5_000, 1_000, correlation=0.9)
WIDE = data(equicorrelated, 500, 20_000, smallest=1e-2, correlation=0.3)
AMES = Data("Ames, one-hot", ames)
SPECTRA = data(spectra, 215, 100, "simulated spectra", smallest=1e-4)
GASOLINE = Data("60 × 401, gasoline spectra", gasoline).but(smallest=1e-4)
GENES = Data("71 × 4,088, riboflavin", riboflavin).but(smallest=1e-2)
FINGERPRINTS = Data("165 × 1,069, binary, permeability", permeability).but(smallest=1e-2)
CROWDED = data(autoregressive, 500, 5_000, "hundreds active", smallest=1e-2, correlation=0.6, nonzero=100)
SPARSE = data(word_counts, 20_000, 50_000, "sparse", smallest=1e-2)
SCALED = data(word_counts, 20_000, 50_000, "sparse, scaled", smallest=3e-2, scaled=True)
MANY = data(equicorrelated, 3_000, 1_000, "2,000 targets", correlation=0.3, targets=2_000)
RIDGE = {"l1_ratio": 0, "smallest": 1e-8}
HUNDRED = data(equicorrelated, 100, 12, correlation=0.3)

TARGETS = [
    Case("path", SMALL, 2, (ADELIE, GRAM, SKLEARN, GLMNET, *OTHERS)),
    Case("tune", SMALL, 10, (ADELIE, GLMNET, SKLEARN, *OTHERS)),
    Case("path", TALL, 1 / 1.25, (GRAM, SKLEARN, GLMNET, ADELIE, *OTHERS), yardstick="XᵀX"),
    Case("tune", TALL, 50, (SKLEARN, GLMNET, ADELIE, *OTHERS)),
    Case("path", CHAIN, 2, (SKLEARN, GRAM, GLMNET, ADELIE, *OTHERS)),
    Case("tune", CHAIN, 8, (SKLEARN, GLMNET, ADELIE, *OTHERS)),
    Case("path", WIDE, 8, (ADELIE, GLMNET, SKLEARN, *OTHERS)),
    Case("tune", WIDE, 10, (GLMNET, ADELIE, SKLEARN, *OTHERS)),
    Case("path", AMES, 4, (SKLEARN, GRAM, GLMNET, ADELIE, *OTHERS)),
    Case("tune", AMES, 8, (SKLEARN, GLMNET, ADELIE, *OTHERS)),
    Case("path", SPECTRA, 20, (GRAM, GLMNET, ADELIE, SKLEARN, *OTHERS), yardstick=GLMNET, limit=1),
    Case("tune", SPECTRA, 1, (GLMNET, ADELIE, SKLEARN, *OTHERS), yardstick=GLMNET, limit=4),
    Case("path", GASOLINE, 20, (GLMNET, ADELIE, SKLEARN, *OTHERS), yardstick=GLMNET, limit=1),
    Case("tune", GASOLINE, 1, (GLMNET, ADELIE, SKLEARN, *OTHERS), yardstick=GLMNET, limit=4),
    *(Case("tune", wide, 10, (GLMNET, ADELIE, SKLEARN, *OTHERS)) for wide in (GENES, FINGERPRINTS, CROWDED)),
    Case("path", SPARSE, 4, (ADELIE, GLMNET, SKLEARN, *OTHERS)),
    Case("tune", SPARSE, 8, (ADELIE, GLMNET, SKLEARN, *OTHERS)),
    Case("path", SCALED, 2, (GLMNET, ADELIE, SKLEARN, *OTHERS)),
    Case("tune", SCALED, 6, (GLMNET, ADELIE, SKLEARN, *OTHERS)),
    Case("leave_one_out", TALL.but(**RIDGE), 30, (SKLEARN,)),
    Case("leave_one_out", CHAIN.but(**RIDGE), 30, (SKLEARN,)),
    Case("leave_one_out", WIDE.but(**RIDGE), 3, (SKLEARN,)),
    Case("many_targets", MANY.but(**RIDGE, count=20, k=5), 4, ("himalaya",)),
    Case("stepwise", CHAIN.but("100 steps", size=100), 15, ("leaps",)),
    Case("best_subset", data(equicorrelated, 1_000, 40, correlation=0.5, nonzero=10), 100, ("leaps",)),
    Case("stack", data(equicorrelated, 20_000, 100, correlation=0.5), 20, (SKLEARN,)),
    Case("least_squares", TALL, 4, (SKLEARN,)),
    Case("bayesian", TALL, 8, (SKLEARN,)),
    Case("memory", TALL, 0.25),
    Case("memory", TALL.but("row-major", layout="C"), 0.25),
    Case("lasso_memory", SPARSE, 0.25),
    Case("start", HUNDRED, 1 / 2),
    Case("first_start", HUNDRED, 20),
]

LONG = data(equicorrelated, 20_000, 300, correlation=0.5)
BROAD = data(equicorrelated, 300, 5_000, smallest=1e-2, correlation=0.3)
SQUARE = data(autoregressive, 2_000, 3_000, smallest=1e-2, correlation=0.5)
LOOSE = data(equicorrelated, 8_000, 3_000, smallest=1e-2, correlation=0)
EVEN = data(equicorrelated, 1_000, 1_000, smallest=1e-2, correlation=0)
TALL_PEERS = GRAM, SKLEARN, GLMNET, ADELIE
WIDE_PEERS = ADELIE, GLMNET, SKLEARN, "celer"

BEYOND = [
    Case("path", LONG.but("row weights", weighted=True), peers=(SKLEARN, GLMNET, ADELIE)),
    Case("path", BROAD.but("row weights", weighted=True), peers=WIDE_PEERS),
    Case("path", LONG.but("bounds ±0.1", bounds=(-0.1, 0.1)), peers=(GLMNET,)),
    Case("path", BROAD.but("non-negative", bounds=(0, inf)), peers=(GLMNET, SKLEARN, "celer")),
    Case("path", BROAD.but("bounds ±0.1", bounds=(-0.1, 0.1)), peers=(GLMNET,)),
    Case("path", BROAD.but("bounds ±0.003", bounds=(-0.003, 0.003)), peers=(GLMNET,)),
    Case("path", LONG.but("elastic net 0.5", l1_ratio=0.5), peers=TALL_PEERS),
    Case("path", BROAD.but("elastic net 0.5", l1_ratio=0.5), peers=WIDE_PEERS),
    Case("path", BROAD.but("elastic net 0.05", l1_ratio=0.05), peers=WIDE_PEERS),
    Case("fixed", LOOSE.but(count=1), peers=(*WIDE_PEERS, "skglm")),
    Case("fixed", EVEN.but("near saturation", count=1), peers=(SKLEARN, ADELIE, GLMNET, "celer")),
    Case("path", CHAIN.but("elastic net 0.5", l1_ratio=0.5), peers=TALL_PEERS),
    Case("path", LONG.but("float32", dtype="float32"), peers=TALL_PEERS),
    Case("path", BROAD.but("float32", dtype="float32"), peers=WIDE_PEERS),
    Case("path", LONG.but("column-major"), peers=TALL_PEERS),
    Case("path", LONG.but("row-major", layout="C"), peers=TALL_PEERS),
    Case("path", BROAD.but("column-major"), peers=WIDE_PEERS),
    Case("path", BROAD.but("row-major", layout="C"), peers=WIDE_PEERS),
    Case("path", SPARSE.but("CSR", layout="csr"), peers=WIDE_PEERS),
    Case("path", SQUARE, peers=WIDE_PEERS),
    Case("tune", SQUARE, peers=WIDE_PEERS),
    Case("tune", LONG.but("grouped folds", split="grouped"), peers=(SKLEARN, GLMNET, ADELIE)),
    Case("tune", LONG.but("time-ordered folds", split="ordered"), peers=(SKLEARN, GLMNET, ADELIE)),
    Case("relax", data(equicorrelated, 1_000, 100, correlation=0.5), peers=(GLMNET,)),
    Case("predict", SMALL.but(count=1), peers=(SKLEARN,)),
    Case("predict", TALL.but(count=1), peers=(SKLEARN,)),
]

GLUM, NEWTON_CG, NEWTON_CHOLESKY = "glum", "scikit-learn, newton-cg", "scikit-learn, newton-cholesky"
HUNDRED_THOUSAND = data(equicorrelated, 100_000, 100, smallest=1e-4, correlation=0.5)
LOGISTIC = {"label": "logistic", "loss": "logistic"}
ONE_RIDGE = {"l1_ratio": 0, "count": 1, "smallest": 1e-6}
# The data, the targets for a path and for tuning, and the peers.
UNDER_OTHER_LOSSES = [
    (HUNDRED_THOUSAND.but(**LOGISTIC), 4, 12, (GLMNET, ADELIE, GLUM)),
    (CHAIN.but(**LOGISTIC, smallest=1e-2), 4, 6, (GLMNET, ADELIE, GLUM)),
    (WIDE.but(**LOGISTIC), 3, 5, (ADELIE, GLMNET)),
    (SPARSE.but(**LOGISTIC), 3, 4, (ADELIE, GLMNET)),
    (Data("5,822 × 85, Caravan", caravan).but(**LOGISTIC), 15, 8, (GLUM, ADELIE, GLMNET)),
    (HUNDRED_THOUSAND.but("Poisson", loss="poisson"), 4, 12, (GLMNET, ADELIE, GLUM)),
    (Data("1,797 × 61, digits", digits).but("multinomial", loss="multinomial"), 2, 3, (GLMNET,)),
]
LOSSES = [
    *(
        Case(task, posed, target, peers)
        for posed, *targets, peers in UNDER_OTHER_LOSSES
        for task, target in zip(("path", "tune"), targets, strict=True)
    ),
    Case(
        "fixed",
        HUNDRED_THOUSAND.but("logistic ridge", loss="logistic", **ONE_RIDGE),
        2,
        (SKLEARN, NEWTON_CHOLESKY, NEWTON_CG),
    ),
    Case("fixed", SPARSE.but("logistic ridge", loss="logistic", **ONE_RIDGE), 2, (NEWTON_CG, SKLEARN)),
    Case("huber", HUNDRED_THOUSAND.but("5% outliers", outliers=0.05, **ONE_RIDGE), 2, (SKLEARN,)),
    Case("huber", SPARSE.but("5% outliers", outliers=0.05, **ONE_RIDGE | {"smallest": 1e-4}), 2, (SKLEARN,)),
]

TALL_GROUPS = data(autoregressive, 20_000, 500, correlation=0.7).but("groups of 10", group_size=10)
WIDE_GROUPS = [
    data(equicorrelated, 500, 10_000, f"correlation {r}", smallest=1e-2, correlation=r).but("groups of 5", group_size=5)
    for r in (0.3, 0)
]
TASKS = data(equicorrelated, 5_000, 300, correlation=0.3, targets=10).but("multi-task, 10 targets", multi_task=True)
GROUPED = [
    Case("path", TALL_GROUPS, 1.3, (GRAM, ADELIE)),
    Case("tune", TALL_GROUPS, 30, (ADELIE,)),
    *(Case(task, wide, target, (ADELIE,)) for wide in WIDE_GROUPS for task, target in (("path", 3), ("tune", 5))),
    Case("path", TASKS, 3, (GLMNET, SKLEARN, ADELIE)),
]

GROUPS = {"targets": TARGETS, "losses": LOSSES, "grouped": GROUPED, "beyond": BEYOND}
