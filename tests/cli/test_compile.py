"""`shrinkage compile`. Its own problems take a minute to compile, so these tests give it one."""

from problems import regression

import shrinkage as sh
from shrinkage.cli import compile as command
from shrinkage.runtime import compiler


def test_it_fits_its_problems_and_names_the_folder(shell, monkeypatch):
    model = sh.Ridge(lam=1)
    monkeypatch.setattr(command, "_problems", lambda: [("ridge", [model], *regression(30, 3))])
    done = shell("compile")
    assert done.code == 0
    assert hasattr(model, "coef_")
    assert str(compiler.cache_folder()) in done.out


def test_with_no_writable_folder_it_says_what_to_set(shell, monkeypatch):
    monkeypatch.setattr(compiler, "cache_folder", lambda: None)
    done = shell("compile")
    assert done.code == 1
    assert "NUMBA_CACHE_DIR" in done.err
