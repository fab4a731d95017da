"""Roles and encodings, checked against direct computation on the whole table."""

from functools import reduce

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits

from shrinkage import TableModel
from shrinkage.tables import Encoding, Header, Profile, encoding_from, read_table
from shrinkage.tables.encoding import profile


def rows_of(table, target=None, weights=None):
    return TableModel().read(table, target or np.zeros(sum(map(len, table))), weights)


def learn_encoding(table, target=None, weights=None, roles=None, expansions=None):
    return TableModel(roles=roles, expand=expansions).learn(rows_of(table, target, weights))


def matrix(table, target=None):
    rows = rows_of(table, target)
    return rows.source(TableModel().learn(rows)).block.X


def profile_of(batches, names, counted=()):
    return reduce(lambda total, batch: total.extended(batch, counted), batches, Profile.empty(names))


def learn(columns, **settings):
    return learn_encoding(read_table(pa.table(columns)), **settings)


def batch(columns):
    (only,) = read_table(pa.table(columns))
    return only


def encoded(encoding, columns):
    return dict(zip(encoding.outputs.names, encoding.transform(batch(columns)).T.tolist(), strict=True))


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    amount = rng.lognormal(size=300) * (rng.random(300) > 0.1)
    return {
        "amount": np.where(rng.random(300) < 0.1, np.nan, amount),
        "offset": 1e9 + rng.integers(0, 100, 300),
        "grade": rng.choice(["a", "b", "None", "NA", "7"], 300),
        "flag": rng.choice(["Yes", "no", ""], 300),
        "day": rng.integers(0, 999, 300).astype("datetime64[D]"),
    }


def assert_same(left, right, columns):
    assert left.outputs.names == right.outputs.names
    for a, b in [(left, right), (left.with_logs(), right.with_logs())]:
        assert_allclose(a.outputs.scales, b.outputs.scales, rtol=1e-8)
        assert_allclose(a.transform(batch(columns)), b.transform(batch(columns)), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", [1, 2, 3, 4], "number"),
        ("year", [2001, 2002, 2003, 2004], "number"),
        ("paid", [1500, 990, 2100, 30], "number"),
        ("Order", [1, 2, 3, 4], "identifier"),
        ("customerId", [91, 17, 55, 4], "identifier"),
        ("store_id", [7, 7, 9, 9], "category"),
        ("index", [1.5, 2.5, 0.1, 9], "number"),
        ("who", ["Ann", "Bo", "Cy", "Di"], "identifier"),
        ("x", [0.1] * 4, "constant"),
        ("x", ["a"] * 4, "constant"),
        ("x", [None] * 4, "constant"),
        ("x", [1, None, 1, None], "number"),
        ("x", ["a", "", "a", ""], "category"),
        ("x", ["None", "Brick", "None", "Brick"], "category"),
        ("x", ["1", "None", "None", "None"], "number"),
        ("x", ["AA", "Aa", "aa", "AA"], "category"),
        ("x", ["T", "f", "TRUE", "0"], "boolean"),
        ("x", [True, False, None, True], "boolean"),
        ("x", ["2024-01-01", "2 Jan 2024", "", "2024/03/01"], "date"),
    ],
)
def test_roles(name, cells, role):
    assert learn({name: cells, "other": [1, 5, 2, 2]}).columns[0].role == role


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["1", "2", "tbd", "4"], {}, "row 3, column 'x': 'tbd'.*--role"),
        (["2024-01-01", "2024-02-30", "2024-01-02"], {}, "row 2, column 'x': '2024-02-30'"),
        (["2024-01-01", "45000", "2024-01-02"], {}, "row 2, column 'x': '45000'"),
        (["1", "2024-01-01", "3"], {}, "row 2, column 'x': '2024-01-01'"),
        (["1 kg", "2 kg", "3.5 kg"], {}, "'1 kg' is a number with a unit"),
        ([1, 2, 3], {"roles": {"x": "boolean"}}, "not a boolean"),
        ([1, 2, 3], {"roles": {"x": "word"}}, "not a role"),
        ([1, 2, 3], {"roles": {"z": "number"}}, "no column 'z'"),
        ([1, 2, 3], {"expansions": {"x": "bins:2,1"}}, "rising edges"),
        ([1, 2, 3], {"expansions": {"x": "legendre:1e9"}}, "limit"),
        ([-1, 2, 3], {"expansions": {"x": "log"}}, "at least 0"),
        ([1e200, 2, 3], {}, "too large"),
        ([[1], [2]], {}, "holds list"),
        ([1, 1], {}, "only identifiers and constants"),
    ],
)
def test_refusals(cells, settings, message):
    with pytest.raises(ValueError, match=message):
        learn({"x": cells}, **settings)


def test_filling_and_pooling():
    columns = {"x": [1, 2, None, 9, 3, 3], "c": ["a", "A", "a", "b", "z", None]}
    encoding = learn(columns)
    assert encoded(encoding, columns) == {
        "x": pytest.approx([1, 2, 3.6, 9, 3, 3]),
        "x is missing": [0, 0, 1, 0, 0, 0],
        "c=a": [1, 1, 1, 0, 0, 0],
        "c is rare": [0, 0, 0, 1, 1, 0],
        "c is missing": [0, 0, 0, 0, 0, 1],
    }
    assert encoding.outputs.sources == ("x", "x", "c", "c", "c")


def test_only_blocks_have_a_scale(sample):
    outputs = learn(sample).with_logs().outputs
    plain = [name for name, scale in zip(outputs.names, outputs.scales, strict=True) if np.isnan(scale)]
    assert plain == ["log(amount)", "offset", "flag", "day"]


def test_merged_moments(sample):
    found = profile_of(read_table(pa.table(sample), batch_rows=7), ["amount"]).values
    skew = found.cubes / found.weight / (found.squares / found.weight) ** 1.5
    assert_allclose(skew, stats.skew(sample["amount"], nan_policy="omit"))


@pytest.mark.parametrize("rows", [1, 37])
def test_batch_size_and_partitions_change_nothing(sample, rows):
    table = read_table(pa.table(sample), batch_rows=rows)
    assert_same(learn_encoding(table), learn(sample), sample)

    def survey(names, counted):
        parts = [profile_of(part, names, counted) for part in [[], *([b] for b in table)]]
        return reduce(Profile.merge, parts)

    assert_same(encoding_from(Header(table.columns, "The table"), survey), learn(sample), sample)


def test_weights_equal_repeats(sample):
    complete = {name: cells[~np.isnan(sample["amount"])] for name, cells in sample.items()}
    for columns in (complete, sample):
        weights = np.arange(len(columns["day"])) % 4
        repeated = {name: np.repeat(cells, weights) for name, cells in columns.items()}
        assert_same(learn(columns | {"w": weights}, weights="w"), learn(repeated), columns)


def test_rows_without_a_target_teach_nothing():
    assert learn({"x": [1, 3, 100], "y": [0, 0, None]}, target="Y").columns[0].mean == 2


def test_json_round_trip(sample):
    encoding = learn(sample, expansions={"offset": "bins:3", "day": "trigonometric:2"}).with_logs()
    again = msgspec.json.decode(msgspec.json.encode(encoding), type=Encoding)
    assert again == encoding
    assert_array_equal(again.transform(batch(sample)), encoding.transform(batch(sample)))


@pytest.mark.parametrize(
    ("text", "last", "expected"),
    [
        ("legendre:2", "P2(x)", [1, -0.125, -0.5, 1]),
        ("trigonometric:1", "cos1(x)", np.cos([0, 1, 2, 4])),
        ("trigonometric:1,4", "cos1(x)", [1, 0, -1, 1]),
        ("bins:0,1,4", "x in (1, 4]", [0, 0, 1, 1]),
        ("bins:2", "x in (2, 4]", [0, 0, 0, 1]),
        ("log", "log(x)", [-1, 0, np.log(2), np.log(4)]),
    ],
)
def test_expansions(text, last, expected):
    columns = {"x": [0, 1, 2, 4]}
    encoding = learn(columns, expansions={"X": text})
    assert_allclose(encoded(encoding, columns)[last], expected, atol=1e-15)
    assert len(set(encoding.outputs.scales)) == 1
    assert np.isfinite(encoding.transform(batch({"x": [-1e6, 1e6, None]}))).all()


def test_many_levels_are_sparse():
    codes = np.arange(5000) % 1000
    columns = {"c": [f"z{code:03}" for code in codes], "x": codes / 7}
    X = matrix(read_table(pa.table(columns), batch_rows=999))
    assert sparse.issparse(X)
    assert_array_equal(X.toarray(), np.column_stack([np.eye(1000)[codes], codes / 7]))


def test_level_limit(monkeypatch):
    monkeypatch.setattr(profile, "MAX_LEVELS", 3)
    columns = {"c": list("abcdabcd"), "x": range(8)}
    assert learn(columns).columns[0].role == "identifier"
    with pytest.raises(ValueError, match="limit"):
        learn(columns, roles={"c": "category"})


def test_new_rows_match_by_name_and_meaning():
    encoding = learn({"c": ["020", "020", "030", "030"], "x": [1, 2, 3, 4]}, roles={"c": "category"})
    new = {"extra": [0, 0], "X ": ["2.0", " 3"], "C": [30.0, 20.0]}
    assert encoded(encoding, new) == {"c=30": [1, 0], "x": [2, 3]}
    assert encoding.flags(batch(new)) == ["", ""]
    with pytest.raises(ValueError, match="no column 'c'"):
        encoding.transform(batch({"x": [1]}))


def test_one_column_cannot_stand_for_two():
    with pytest.raises(ValueError, match="no column 'X'"):
        learn({"x": [1, 2], "X": [3, 5]}).transform(batch({"x": [1]}))


def test_flags():
    encoding = learn({"year": [1950, 1990, 2010, 1960], "c": ["a", "b", "a", "b"]})
    assert encoding.flags(batch({"year": [2011, 196, None, 1970], "c": ["A", "a", "new", None]})) == [
        "",
        "year is 196, outside the 1950 to 2010 seen",
        "year is missing, which it never was in fitting; c is 'new', a level not seen",
        "c is missing, which it never was in fitting",
    ]


@pytest.mark.parametrize(
    ("name", "target", "shape"),
    [
        ("prostate.tsv", "lpsa", (97, 9)),
        ("satgpa.csv", "fy_gpa", (1000, 5)),
        ("eyedata.csv", "y", (120, 200)),
        ("riboflavin.csv", "y", (71, 4088)),
    ],
)
def test_reference_tables(data, name, target, shape):
    table = read_table(data / name)
    assert matrix(table, target).shape == shape


def test_ames_is_encoded_well(data):
    table = read_table(data / "ames.csv")
    encoding = learn_encoding(table, target="SalePrice").with_logs()
    assert [c.name for c in encoding.columns if c.role == "identifier"] == ["Order", "PID"]
    (rows,) = table
    assert not any(encoding.flags(rows))
    X, y, scales = encoding.transform(rows), np.log(rows.numbers("SalePrice")), encoding.outputs.scales
    X /= np.where(np.isnan(scales), X.std(axis=0), scales)
    with threadpool_limits(1):  # Idle BLAS threads spin.
        held_out = cross_val_predict(RidgeCV(np.logspace(0, 3, 7)), X, y, cv=KFold(10, shuffle=True, random_state=0))
    assert np.sqrt(np.mean((held_out - y) ** 2)) <= 0.125


def test_words_among_new_numbers_and_booleans():
    encoding = learn({"paved": ["Y", "N", "Y", "Y"], "area": [5, 9, 7, 6]})
    assert encoded(encoding, {"paved": ["P", "0"], "area": [5, 5]})["paved"] == [0.75, 0]
    assert encoding.flags(batch({"paved": ["P"], "area": [5]})) == ["paved is neither yes nor no"]
    with pytest.raises(ValueError, match="row 1, column 'area': 'n'"):
        encoding.transform(batch({"paved": ["Y"], "area": ["n"]}))


def test_a_categorical_of_numbers_is_a_category():
    assert learn({"c": pa.array([1, 2, 3, 1]).dictionary_encode()}).columns[0].role == "category"
