"""From `--model` and the flags that go with it to an estimator."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import shrinkage
from shrinkage.cli.arguments import flag_of, settings

COMMON = ("intercept", "frequency_weights")
PENALTY = (*COMMON, "standardize", "penalty_weight", "unpenalized", "shrink_toward", "bounds")
TERMS = ("pairs", "linear")
SUBSET = (*COMMON, "size", "criterion", "rule", "unpenalized")


class Choice(NamedTuple):
    estimator: str
    flags: tuple[str, ...]
    spellings: tuple[str, ...] = ()  # besides its own and its estimator's, without regard to case and punctuation


MODELS = {
    "auto": Choice("", (*PENALTY, "rule", *TERMS)),
    "additive": Choice("AdditiveRegression", TERMS, ("gam", "additiveclassifier")),
    "lines": Choice("", (*PENALTY, "rule")),
    "least-squares": Choice("LeastSquares", (*PENALTY, "errors"), ("ols", "ls", "lm", "linear", "linearregression")),
    "ridge": Choice("Ridge", (*PENALTY, "lam", "budget", "df", "rule", "errors"), ("l2",)),
    "lasso": Choice("Lasso", (*PENALTY, "lam", "budget", "relax", "rule", "errors"), ("l1",)),
    "relaxed-lasso": Choice("Lasso", (*PENALTY, "lam", "relax", "rule"), ("relaxed", "relaxo")),
    "group-lasso": Choice("Lasso", (*PENALTY[:-1], "lam", "budget", "relax", "rule"), ("group", "grouped")),
    "elastic-net": Choice("ElasticNet", (*PENALTY, "lam", "l1_ratio", "rule", "errors"), ("enet", "elastic")),
    "logistic": Choice(
        "LogisticRegression",
        (*PENALTY, "lam", "budget", "l1_ratio", "relax", "rule", "errors"),
        ("logit", "multinomial"),
    ),
    "bayesian": Choice(
        "BayesianRegression",
        (*COMMON, "standardize", "prior_mean", "prior_variance", "noise_variance"),
        ("bayes", "bayesianridge"),
    ),
    "stepwise": Choice("ForwardStepwise", SUBSET, ("forward",)),
    "omp": Choice("OrthogonalMatchingPursuit", SUBSET, ("matchingpursuit",)),
    "best-subset": Choice("BestSubset", (*SUBSET, "time_limit"), ("subset", "bestsubsets")),
    "average": Choice("Average", ()),
    "stack": Choice("Stack", (), ("stacking",)),
}
FLAGS = tuple(dict.fromkeys(flag for choice in MODELS.values() for flag in choice.flags))
COMPARING = ("auto", "lines")
SELECTING = (*COMPARING, "lasso", "relaxed-lasso", "group-lasso", "elastic-net", "stepwise", "omp", "best-subset")
# These follow the target's kind. For classes they are logistic regression with this l1_ratio.
L1_RATIOS = {"ridge": 0, "lasso": 1, "relaxed-lasso": 1, "group-lasso": 1, "elastic-net": 0.5, "logistic": 0}
FOLLOWING = (*L1_RATIOS, "additive")  # the named models that follow the target's kind
ENSEMBLES = ("average", "stack")
IMPLIED: dict[str, dict[str, Any]] = {"relaxed-lasso": {"relax": True}, "group-lasso": {"column_groups": "table"}}
LOSSES = ("squared", "logistic", "poisson", "tweedie", "gamma", "huber")
SWITCHES_OFF = {"intercept": "--no-intercept", "standardize": "--no-standardize"}


def model_name(text: str) -> str:
    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower())

    for name, choice in MODELS.items():
        if bare(text) in map(bare, (name, choice.estimator or name, *choice.spellings)):
            return name
    near = get_close_matches(text.lower(), MODELS, n=1)
    hint = f"did you mean {near[0]}?" if near else f"choose from {', '.join(MODELS)}."
    raise ValueError(f"--model {text!r} is unknown; {hint}")


def name_of(model: Any) -> str:
    """What `--model` calls an estimator."""
    if getattr(model, "column_groups", None) is not None and hasattr(model, "relax"):
        return "group-lasso"
    if getattr(model, "relax", False):
        return "relaxed-lasso"
    kind = type(model).__name__
    if kind.startswith("Additive"):
        return "additive"
    if kind == "LogisticRegression":
        return {0: "ridge", 1: "lasso"}.get(model.l1_ratio_, "elastic-net")
    return next((name for name, choice in MODELS.items() if choice.estimator == kind), kind.lower())


def parameters(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model's flags, checked and parsed. Nothing heavy is imported for it."""
    chosen = {flag: given[flag] for flag in FLAGS if given[flag] is not None and given[flag] != []}
    for flag in chosen:
        if flag not in MODELS[name].flags:
            *others, last = (other for other, choice in MODELS.items() if flag in choice.flags and choice.estimator)
            models, text = f"{', '.join(others)} or {last}" if others else last, SWITCHES_OFF.get(flag, flag_of(flag))
            if name == "auto":
                raise ValueError(f"{text} is a setting of one model, so choose that too: --model {models}.")
            raise ValueError(f"{text} does not apply to {name}; it goes with --model {models}.")
    terms, linear = ([flag for flag in flags if flag in chosen] for flags in (TERMS, PENALTY))
    if terms and (linear or given["expand"]):
        text = SWITCHES_OFF.get(linear[0], flag_of(linear[0])) if linear else "--expand"
        raise ValueError(f"{flag_of(terms[0])} is for additive models and {text} for linear ones; give only one.")
    chosen = {flag: value for flag, value in chosen.items() if flag not in TERMS}  # These need the table's names.
    if len(strengths := [flag_of(flag) for flag in ("lam", "budget", "df") if flag in chosen]) > 1:
        raise ValueError(f"{strengths[0]} and {strengths[1]} both set the strength; give only one of them.")
    if given["stability"] and name not in SELECTING:
        raise ValueError(f"--stability needs a model that selects columns: --model {', '.join(SELECTING)}.")
    if "size" in chosen and "criterion" in chosen:
        raise ValueError("--criterion chooses the size, which --size fixes; give only one of them.")
    parsed = {key: PARSERS[key](flag_of(key), value) if key in PARSERS else value for key, value in chosen.items()}
    if "" not in parsed.get("prior_variance", [""]):
        raise ValueError("--prior-variance needs a value for the columns not named, as in --prior-variance 1.")
    return parsed | IMPLIED.get(name, {})


def loss_settings(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """`loss` and `power`, checked against the model. With no loss, the target's cells decide."""
    loss, power = given["loss"] and given["loss"].strip().lower(), given["power"]
    loss = "logistic" if loss in ("multinomial", "binomial") else loss
    if loss is not None and loss not in LOSSES:
        raise ValueError(f"--loss {given['loss']!r} is unknown; choose from {', '.join(LOSSES)}.")
    if power is not None and loss != "tweedie":
        raise ValueError("--power belongs to the Tweedie loss; give --loss tweedie too.")
    if name == "logistic" and loss not in (None, "logistic"):
        raise ValueError(f"--model logistic fits classes, so it takes no --loss {loss}.")
    loss = "logistic" if name == "logistic" else loss or ("poisson" if given["exposure"] is not None else None)
    if name == "additive" and given["log_target"]:  # A log link on top of the log would mean nothing.
        loss = loss or "squared"
    if name not in (*COMPARING, *FOLLOWING, *ENSEMBLES) and loss not in (None, "squared"):
        flag = "--exposure" if given["loss"] is None else f"--loss {loss}"
        raise ValueError(f"{name} fits squared error only; {flag} goes with --model auto, ridge, lasso or elastic-net.")
    if given["df"] is not None:
        if loss not in (None, "squared"):
            raise ValueError(f"--df cannot set the strength under the {loss} loss; give --lam or --budget.")
        loss = "squared"
    if given["stability"] and loss not in (None, "squared"):
        raise ValueError(f"--stability refits least squares to half-samples, so it does not go with the {loss} loss.")
    return {"loss": loss} | ({} if power is None else {"power": power})


def table_settings(
    name: str, parsed: Mapping[str, Any], columns: Sequence[str], free: list[str], losses: Mapping[str, Any]
) -> dict[str, Any]:
    """TableModel's parameters. `columns` are the table's that are used, and `free` those to leave unpenalized."""

    def each(value: Any) -> Any:
        """A number for all columns, or a mapping in which those not named take the number given for all."""
        if "" not in value:
            return value or None
        named = {column: entry for column, entry in value.items() if column}
        return dict.fromkeys(columns, value[""]) | named if named else value[""]

    made = {RENAMED.get(flag, flag): value for flag, value in parsed.items() if flag != "unpenalized"}
    if free and "penalty_weight" in MODELS[name].flags:
        made["penalty_weights"] = made.get("penalty_weights", {}) | dict.fromkeys(free, 0.0)
    elif free:
        made["forced"] = free
    if bounds := made.pop("bounds", None):
        made["bounds"] = tuple(each({column: pair[side] for column, pair in bounds.items()}) for side in (0, 1))
    made = {key: each(value) if isinstance(value, dict) else value for key, value in made.items()}
    if name in ENSEMBLES:
        return {"model": getattr(shrinkage, MODELS[name].estimator)(_members(losses), **made), "loss": None}
    if name in COMPARING:
        terms = {flag: made.pop(flag) for flag in TERMS if flag in made} if name == "auto" else {"linear": True}
        return {"compare_options": made or None, **terms, **losses}
    if name == "additive" and losses["loss"] == "logistic":
        model = shrinkage.AdditiveClassifier(**made)
    elif name == "additive":
        model = shrinkage.AdditiveRegression(losses["loss"] or "auto", power=losses.get("power", 1.5), **made)
    elif losses["loss"] == "logistic":
        made.setdefault("l1_ratio", L1_RATIOS[name])
        model = shrinkage.LogisticRegression(**made, multi_task=name == "group-lasso")
    else:
        model = getattr(shrinkage, MODELS[name].estimator)(
            **made, **losses if losses["loss"] and name in L1_RATIOS else {}
        )
    return {"model": model, "loss": None}


def _members(losses: Mapping[str, Any]) -> list[Any]:
    if losses["loss"] == "logistic":
        return [shrinkage.LogisticRegression(l1_ratio=L1_RATIOS[name]) for name in ("ridge", "lasso", "elastic-net")]
    penalized = shrinkage.Ridge, shrinkage.Lasso, shrinkage.ElasticNet
    if losses["loss"] in (None, "squared"):
        return [member() for member in (*penalized, shrinkage.ForwardStepwise)]
    return [member(**losses) for member in penalized]


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} takes numbers, such as 0.5, not {text!r}.") from None


def _numbers(flag: str, text: str) -> float | list[float]:
    """One number, or several to tune over."""
    if re.fullmatch(r"0,\d+", text.strip()):
        raise ValueError(f"{flag} {text} has two readings; write {text.replace(',', '.')}, or 0.0,{text[2:]} for both.")
    numbers = [_number(flag, part) for part in text.split(",")]
    return numbers if len(numbers) > 1 else numbers[0]


def _range(flag: str, text: str) -> tuple[float, float]:
    sides = [side.strip() for side in re.split("[:,]", text)]
    if len(sides) != 2:
        raise ValueError(f"{flag} takes LOW:HIGH, such as 0:1, or 0: for no upper bound, not {text!r}.")
    return _number(flag, sides[0] or "-inf"), _number(flag, sides[1] or "inf")


def _per_column(parse: Callable[[str, str], Any]) -> Callable[[str, list[str]], dict[str, Any]]:
    """For a repeated [COLUMN=]VALUE. The key "" holds the value for all columns."""

    def parser(flag: str, values: list[str]) -> dict[str, Any]:
        texts = settings(flag, [value for value in values if "=" in value], "age=1")
        if len(shared := {value for value in values if "=" not in value}) > 1:
            raise ValueError(f"{flag} is given twice for all columns; give it once.")
        texts |= {"": shared.pop()} if shared else {}
        return {name: parse(flag, text) for name, text in texts.items()}

    return parser


RENAMED = {"intercept": "fit_intercept", "penalty_weight": "penalty_weights"}
PARSERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("lam", "budget", "df", "l1_ratio"), _numbers),
    **dict.fromkeys(("penalty_weight", "shrink_toward", "prior_mean", "prior_variance"), _per_column(_number)),
    "bounds": _per_column(_range),
}
