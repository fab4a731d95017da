import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sales import numbers, sales

import shrinkage as sh

FIT = "fit numbers.csv --target y "


def fitted(shell, line, *more):
    done = shell(line + " --json", *more)
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("OLS", sh.LeastSquares()),
        ("least_squares --no-intercept --bounds 0:", sh.LeastSquares(fit_intercept=False, bounds=(0, None))),
        ("ridge", sh.Ridge()),
        ("ridge --df 3 --no-standardize", sh.Ridge(df=3, standardize=False)),
        ("ridge --lam 2 --shrink-toward 1 --shrink-toward x1=3", sh.Ridge(lam=2, shrink_toward=[1, 3, 1, 1, 1, 1])),
        ("lasso", sh.Lasso()),
        ("lasso --lam 1,0.1 --folds 4 --seed 7 --rule 1se", sh.Lasso(lam=[1, 0.1], cv=4, random_state=7, rule="1se")),
        ("lasso --budget 1.5", sh.Lasso(budget=1.5)),
        ("lasso --lam 0.1 --bounds x0=:5 --bounds x2=-1,1", sh.Lasso(lam=0.1, bounds=({"x2": -1}, {"x0": 5, "x2": 1}))),
        (
            "lasso --lam 1 --unpenalized x3,x4 --penalty-weight x0=.5",
            sh.Lasso(lam=1, penalty_weights=[0.5, 1, 1, 0, 0, 1]),
        ),
        ("lasso --relax", sh.Lasso(relax=True)),
        ("enet --l1-ratio 0.2,0.9", sh.ElasticNet(l1_ratio=[0.2, 0.9])),
        ("bayes --prior-mean x0=9 --prior-variance 2 --noise-variance 3", sh.BayesianRegression({"x0": 9}, 2, 3)),
        ("stepwise --size 3 --unpenalized x5", sh.ForwardStepwise(3, forced=[5])),
        ("omp --criterion bic", sh.OrthogonalMatchingPursuit(criterion="bic")),
        ("BestSubset --time-limit 20", sh.BestSubset()),
    ],
)
def test_flags_give_the_estimators_own_fit(shell, flags, model):
    found, frame = fitted(shell, FIT + "--model " + flags), numbers()
    model.fit(frame.iloc[:, :-1], frame.y)
    assert list(found["coefficients"].values()) == pytest.approx(model.coef_, rel=1e-9, abs=1e-12)
    assert (found["intercept"], found["rows"]) == (pytest.approx(model.intercept_), 120)
    assert found["lam"] == pytest.approx(getattr(model, "lam_", None))
    assert found["cv_rmse"] > found["training_rmse"] > 0.8


def test_the_default_is_the_comparisons_choice(shell):
    frame = numbers()
    comparison, found = sh.compare(frame.iloc[:, :-1], frame.y, cv=4), fitted(shell, FIT + "--folds 4")
    assert found["cv_rmse"] == pytest.approx(comparison[comparison.recommended].error ** 0.5)
    assert list(found["coefficients"].values()) == pytest.approx(comparison.model.coef_)
    assert [row["model"] for row in found["comparison"]] == [row.name for row in comparison]


def test_everything_at_once(shell):
    sales(50, seed=1).to_csv("new.csv", index=False)
    flags = "--log-target --weights copies --groups agent --unpenalized city --expand age=legendre:2 --drop sold"
    done = shell(f"fit sales.csv --target price {flags} --folds 3 --test new.csv --out m.json --report r.html")
    assert done.code == 0, done.err
    assert done.out.index("1 identifier, left out: id") < done.out.index("Recommended") < done.out.index("city=Sion")
    new = sales(50, seed=1)
    squares = np.log(sh.load("m.json").predict(new) / new.price) ** 2
    assert f"{np.average(squares, weights=new.copies) ** 0.5:.4g} on 50 rows" in done.out
    assert "<html" in Path("r.html").read_text()


def test_stability_names_the_true_columns(shell):
    found = fitted(shell, FIT + "--model lasso --rule 1se --stability")
    assert sorted(found["stability"]["stable"]) == ["x0", "x2"]


def test_resavings_give_the_same_model(shell):
    frame = sales()
    frame.to_excel("s.xlsx", index=False, startrow=2)
    frame.to_csv("s.csv", sep=";", decimal=",", index=False, encoding="utf-16", lineterminator="\r\n")
    line = " --target price --model lasso"
    expected = fitted(shell, "fit sales.csv" + line)["coefficients"]
    for file in "s.xlsx", "s.csv --encoding utf-16":
        assert fitted(shell, f"fit {file}{line}")["coefficients"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lam 1", "--lam is a setting of one model"),
        ("--model ridge --l1-ratio 1", "goes with --model elastic-net"),
        ("--model laso", "did you mean lasso"),
        ("--model lasso --lam 1 --budget 1", "--lam and --budget"),
        ("--model lasso --lam big", "'big'"),
        ("--model lasso --lam 0,5", "two readings"),
        ("--model lasso --lam -1", "not negative"),
        ("--model ridge --df 9", "at most 6"),
        ("--model ridge --bounds x1=2:1", "'x1'"),
        ("--model ridge --stability", "selects columns"),
        ("--groups x1 --time x2", "not both"),
        ("--drop x9", "'x9'"),
        ("--role x1", "zip=category"),
        ("--log-target", "column 'y'"),
        ("--folds 1", "--folds"),
        ("--folds 500", "500 folds from 120"),
        ("--test sales.csv", "no column 'y'"),
        ("--out ./numbers.csv", "overwrite an input"),
        ("--test sales.csv --report sales.csv", "overwrite an input"),
        ("--out a --report a", "overwrite the file of --out"),
        ("--out no/m.json", "no folder 'no'"),
        ("--report .", "a folder"),
    ],
)
def test_a_bad_request_gets_one_sentence(shell, flags, cause):
    done = shell(FIT + flags + " --json")
    assert (done.code > 0, done.out, done.err.count("Error: ")) == (True, "", 1)
    assert cause in done.err.splitlines()[-1]
    assert sorted(path.name for path in Path().iterdir()) == ["numbers.csv", "sales.csv"]


def test_text_cannot_steer_the_terminal(shell):
    pd.DataFrame({"[red]a\x1b[2J": ["\x1b[1mu", "v", "w"] * 9, "y": [1, 5, 9] * 9}).to_csv("odd.csv", index=False)
    done = shell("fit odd.csv --target y --model ridge")
    assert "\x1b" not in done.out
    assert r"[red]a\x1b[2J=\x1b[1mu" in done.out


def test_the_prostate_table(shell, data):
    frame = pd.read_csv(data / "prostate.tsv", sep="\t")
    assert (
        len(fitted(shell, "fit --target lpsa --drop train --model lasso", data / "prostate.tsv")["coefficients"]) == 8
    )
    for flag in "TF":
        frame[frame.train == flag].to_csv(flag, index=False)
    found = fitted(shell, "fit T --test F --target lpsa --model least-squares")
    assert found["test_rmse"] ** 2 == pytest.approx(0.521, abs=5e-4)


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "shrinkage", "fit", "--help"], capture_output=True)
    assert b"--target" in done.stdout
    assert not [name for name in (b"numpy", b"numba", b"pyarrow", b"sklearn") if name in done.stderr]


def test_the_first_run_says_that_it_compiles_and_can_be_interrupted(shell, tmp_path):
    command = [sys.executable, "-m", "shrinkage", *FIT.split(), "--json", "--out", "m.json"]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables) as process:
        assert b"Compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out, b"Traceback" in err, Path("m.json").exists()) == (130, b"", False, False)
