"""Whatever has happened to a file, loading gives a working model or one sentence."""

import json
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saved_models import NEWEST_FIXTURES as FOLDER

import shrinkage as sh
from shrinkage.saving import VERSION, save

FILES = sorted(FOLDER.glob("*.json"))
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
WORDS = ["kind", "shape", "values", "tuple", "array", "sparse", "mapping", "inf", "nan", "Ridge", "KFold", "os.system"]
JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 2, -1, 0.5, 10**9, 10**30, 1e308, "", *WORDS]),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from(WORDS), parts, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def slots(part):
    """Every (container, key) in a document, with long lists cut short."""
    for key in (
        list(part) if isinstance(part, dict) else range(min(len(part), 9 if part and type(part[0]) is dict else 2))
    ):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from slots(part[key])


def rows_for(file):
    return pd.DataFrame(json.loads(file.with_suffix(".expected").read_text())["rows"])


def use_or_refuse(path, rows):
    try:
        model = sh.load(path)
    except ValueError as error:
        assert repr(str(path)) in str(error)  # noqa: PT017
        return
    inner = getattr(model, "model_", model)
    uses = [
        lambda: (model.predict(rows), model.explain(rows)),
        lambda: model.predict_interval(rows),
        lambda: repr(model.summary()),
        lambda: hasattr(inner, "cv_") and inner.cv_.error[inner.cv_.chosen],
        lambda: hasattr(inner, "path_") and (inner.path_.coefs, inner.path_.intercepts, repr(inner.path_)),
        lambda: repr(getattr(model, "comparison_", None)),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A coefficient of 1e308 overflows.
        for use in uses:
            with suppress(ValueError):
                use()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
@settings(SEEDED, max_examples=40)
@given(data=st.data())
def test_any_change_of_structure(file, path, data):
    document = json.loads(file.read_text())
    del document["checksum"]  # It would catch everything.
    places = list(slots(document))
    (part, key), (other, other_key) = (data.draw(st.sampled_from(places)) for _ in range(2))
    match data.draw(st.sampled_from(["delete", "replace", "copy"])):
        case "delete":
            del part[key]
        case "replace":
            part[key] = data.draw(JSON)
        case "copy":
            part[key] = json.loads(json.dumps(other[other_key]))
    path.write_text(json.dumps(document))
    use_or_refuse(path, rows_for(file))


@settings(SEEDED, max_examples=300)
@given(file=st.sampled_from(FILES), where=st.floats(0, 1), cut=st.integers(0, 3), new=st.binary(max_size=2))
def test_changed_bytes_never_change_a_prediction(path, file, where, cut, new):
    content = file.read_bytes()
    start = int(where * len(content))
    path.write_bytes(content[:start] + new + content[start + cut :])
    try:
        model = sh.load(path)
    except ValueError as error:
        assert repr(str(path)) in str(error)  # noqa: PT017
    else:
        assert np.array_equal(model.predict(rows_for(file)), sh.load(file).predict(rows_for(file)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(version=VERSION + 1, model=0, more=1), "newer .* upgrade"),
        (lambda d: d.update(format="other"), "not a model file"),
        (lambda d: d["model"].update(kind="os.system"), "'os.system', not one of shrinkage's models"),
        (lambda d: d["model"].pop("intercept"), r"model\.intercept is missing"),
        (lambda d: d["model"].pop("held_out_error"), r"model\.held_out_error is missing"),
        (lambda d: d["model"]["coefficients"].pop(), r"coefficients has the shape \(3,\), where \(4,\)"),
        (lambda d: d["model"].update(intercept="nan"), "intercept holds NaN"),
        (lambda d: d["model"].update(intercept=1.5), "checksum"),
        (lambda d: d["model"].update(target_names=["u", "v"]), "target_names must have one name for each target"),
        (lambda d: d["model"].update(predict=1), "unknown part 'predict'"),
        (lambda d: d["model"]["parameters"].update(alpha=1), "'alpha', which is no parameter of Lasso"),
        (lambda d: d["model"]["parameters"].update(cv={"Popen": {}}), "cv is a 'Popen'"),
        (lambda d: d["model"]["tuning"].update(chosen=3), "chosen must hold whole numbers below 3"),
    ],
)
def test_the_damage_is_named(change, words, path):
    change(document := json.loads((FOLDER / "Lasso.json").read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=words):
        sh.load(path)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"{}", b"\x80\x04\x95", b'{"a":' + b"[" * 10**5], ids=len)
def test_other_files_are_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a model file"):
        sh.load(path)


def test_a_reformatted_file_is_the_same_model(path):
    text = json.dumps(json.loads((FOLDER / "Stack.json").read_text()), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    save(sh.load(path), path)
    assert np.array_equal(sh.load(path).coef_, sh.load(FOLDER / "Stack.json").coef_)


def test_a_reading_option_of_the_wrong_type_is_named(path):
    document = json.loads((FOLDER / "TableModel.json").read_text())
    document["model"]["parameters"]["read_options"]["ReadOptions"]["separator"] = [1]
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="read_options do not make a ReadOptions"):
        sh.load(path)
