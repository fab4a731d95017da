"""Whatever is typed after a flag gives a fit or one line of error, and never a traceback."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sales import sales

PIECES = [*"=:,.-; %\t'\"019é", "1e999", "1e200", "1e-320", "nan", "inf", "0.5", "%d", "%Y", "log", "bins:", "tab"]
PIECES += ["legendre:", "trigonometric:", "category", "date", "utf-16", "idna"]
TYPED = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
FLAGS = {
    "ridge": "lam budget df drop role expand encoding separator decimal date-format",
    "lasso --lam 1": "bounds penalty-weight shrink-toward unpenalized",
    "elastic-net --lam 1": "l1-ratio",
    "bayesian": "prior-mean prior-variance",
}


@pytest.mark.parametrize(("model", "flag"), [(model, flag) for model, flags in FLAGS.items() for flag in flags.split()])
def test_any_text_gives_a_fit_or_one_sentence(shell, model, flag):
    sales(30)[["area", "city", "price"]].to_csv("small.csv", index=False)

    @settings(max_examples=15, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["", "area=", "city="]), TYPED)
    def check(column, text):
        done = shell(f"fit small.csv --target price --json --model {model} --{flag}", column + text)
        if done.code:
            assert not done.out
            assert done.err.splitlines()[-1].startswith("Error: ")
        else:
            assert json.loads(done.out)["rows"] == 30

    check()
