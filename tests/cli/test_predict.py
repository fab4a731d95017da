import io
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sales import numbers, sales

import shrinkage as sh


@pytest.fixture
def model(shell):
    assert shell("fit sales.csv --target price --model lasso --drop copies,agent --out m.json").code == 0
    return sh.TableModel(sh.Lasso(), drop=["copies", "agent"]).fit(sales(), "price")


def predicted(shell, frame, flags=""):
    frame.to_csv("new.csv", index=False)
    done = shell("predict m.json new.csv " + flags)
    assert done.code == 0, done.err
    return pd.read_csv(io.StringIO(done.out), keep_default_na=False)


def test_predictions_intervals_and_effects(shell, model):
    new = sales(400, seed=1)
    found = predicted(shell, new[new.columns[::-1]], "--keep id,price --interval 0.9 --explain")
    assert list(found.columns[:7]) == ["id", "price", "prediction", "lower", "upper", "flag", "baseline"]
    assert found.id.tolist() == new.id.tolist()
    assert_allclose(found.prediction, model.predict(new))
    assert_allclose(found.iloc[:, 6:].sum(axis=1), found.prediction)
    assert found.price.between(found.lower, found.upper).mean() == pytest.approx(0.9, abs=0.05)
    assert found.groupby(new.city)["effect of city"].nunique().tolist() == [1, 1, 1]


@pytest.mark.usefixtures("model")
def test_odd_rows_are_predicted_and_flagged(shell):
    new = sales(3).assign(city=["Bern", "=cmd()", "Bern"], area=[80, 80, 8], prediction=1)
    found = predicted(shell, new, "--keep city --keep prediction")
    assert found.flag[0] == ""
    assert "a level not seen" in found.flag[1]
    assert "area is 8, outside" in found.flag[2]
    assert (found.city[1], found["prediction (input)"][0]) == ("'=cmd()", 1)
    assert predicted(shell, new.iloc[:0]).empty


def test_a_model_saved_from_python(shell):
    frame = numbers()
    ridge = sh.Ridge().fit(frame.iloc[:, :-1], frame.y)
    ridge.save("m.json")
    assert_allclose(predicted(shell, frame[frame.columns[::-1]]).prediction, ridge.predict(frame.iloc[:, :-1]))


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("m.json numbers.csv", "no column 'city'"),
        ("m.json sales.csv --keep nothing", "'nothing'"),
        ("m.json sales.csv --interval 90", "--interval"),
        ("m.json sales.csv --interval 0.9999", "Too few rows"),
        ("m.json sales.csv --out m.json", "overwrite an input"),
        ("m.json sales.csv --out sales.csv", "overwrite an input"),
        ("m.json sales.csv bad.csv --out p.csv", "'bad.csv', row 2, column 'area'"),
        ("sales.csv m.json", "not a model file"),
        ("none.json sales.csv", "none.json"),
    ],
)
def test_a_bad_request_writes_nothing(shell, line, cause):
    sales(3).assign(area=["big", 1, 2]).to_csv("bad.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = shell("predict " + line)
    assert (done.code, done.out, len(done.err.splitlines())) == (1, "", 1)
    assert cause in done.err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def line(shell):
    Path("line.csv").write_text("x,y\n1,2\n2,4\n3,6\n6,12\n")
    assert shell("fit line.csv --target y --model ols --out m.json").code == 0

    def predict(text):
        Path("new.csv").write_text(text)
        return shell("predict m.json new.csv")

    return predict


def test_a_lone_columns_missing_cells_keep_their_rows(line):
    found = pd.read_csv(io.StringIO(line('x\n1\n\n2\n""\n5\n\n\n').out))
    assert_allclose(found.prediction, [2, 6, 4, 6, 10])
    assert found.flag.notna().tolist() == [False, True, False, True, False]


def test_blank_rows_between_others_are_told_of(line):
    assert "'new.csv', row 3" in line("x,z\n1,1\n,\n2,1\n").err
    assert not line("x,z\n1,1\n2,1\n,\n").err


def test_two_columns_of_one_name_must_agree(line):
    assert "two different columns called 'x'" in line("x,x\n1,2\n").err
    assert line("x,x,z,z\n1,1,3,4\n").code == 0
