"""Living among other code: threads, processes, signals, read-only installs and memory limits."""

import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_info, threadpool_limits

import shrinkage as sh

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and resource limits")


def start(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, env=os.environ | environment, text=True, stdout=subprocess.PIPE)


def output(process):
    text = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return text.strip()


def test_fits_on_several_threads_agree_and_leave_blas_as_found():
    X, y = regression(20_000, 80)
    models = [sh.Lasso, sh.Ridge, sh.ElasticNet, sh.BayesianRegression] * 2
    expected = [model().fit(X, y).coef_ for model in models]
    with threadpool_limits(3), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        assert_allclose(list(pool.map(lambda model: model().fit(X, y).coef_, models)), expected, atol=1e-10)
        assert threadpool_info() == before


def test_a_pipeline_in_a_grid_search_on_processes():
    X, y = regression(80, 3)
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), sh.Lasso())
    searches = [GridSearchCV(pipeline, {"lasso__lam": [10, 0.01]}, n_jobs=jobs).fit(X, y) for jobs in (1, 2)]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))
    assert searches[1].best_params_ == {"lasso__lam": 0.01}


@pytest.mark.parametrize("model", [sh.Lasso, sh.Ridge, sh.LeastSquares])
@pytest.mark.parametrize("shape", [(3000, 20), (20, 400)])
def test_a_pickle_keeps_the_path_and_not_the_rows(model, shape):
    X, y = regression(*shape)
    fitted = model(cv=3).fit(X, y)
    saved = pickle.dumps(fitted)
    assert X[5].tobytes() not in saved
    assert_array_equal(pickle.loads(saved).path_.coefs, fitted.path_.coefs)


@pytest.mark.parametrize("model", [sh.Lasso, sh.Ridge, sh.LeastSquares])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, lambda X: X.astype(np.float32)])
def test_dense_rows_are_never_copied_whole(model, convert):
    X, y = regression(120_000, 120)
    X = convert(X)
    model().fit(X[:500], y[:500])
    with threadpool_limits(2):
        assert peak(lambda: model().fit(X, y)) < 8 * X.size / 4


@pytest.mark.parametrize("model", [sh.Lasso(lam=[0.1, 0.05]), sh.Ridge(lam=1.0), sh.LeastSquares()], ids=repr)
def test_sparse_rows_are_never_made_dense(model):
    X = sp.random_array((5000, 20_000), density=5e-4, random_state=0, format="csr")
    y = X @ np.ones(20_000)
    model.fit(X, y)
    assert peak(lambda: model.fit(X, y)) < 8 * 5000 * 20_000 / 8


def peak(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@linux_only
def test_a_job_too_large_for_a_memory_cap_is_refused():
    code = """
        import resource, numpy as np, psutil, shrinkage as sh
        from functools import partial
        X = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(50_000), 20_000)
        models = sh.Ridge(), sh.LeastSquares(), sh.BayesianRegression(), sh.BestSubset(2), sh.ForwardStepwise(15_000)
        bases = sh.Legendre(20_000), sh.Trigonometric(20_000), sh.Bins(20_000, sparse_output=False)
        jobs = [partial(model.fit, X, X[:, 0]) for model in models]
        jobs += [partial(basis.fit_transform, X[:, :1]) for basis in bases]
        jobs += [sh.Bins(20_000).fit(X[:, :1]).smoothness_penalty, partial(sh.ridge_rows, X[:5], X[:5, 0], 1)]
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**31, -1))
        for job in jobs:
            try:
                job()
            except MemoryError as error:
                print(error)
    """
    lines = output(start(code)).splitlines()
    assert len(lines) == 10
    assert all("needs about" in line for line in lines)


@linux_only
def test_ctrl_c_stops_a_long_fit_and_its_threads():
    code = """
        import os, signal, threading, numpy as np, shrinkage as sh
        from threadpoolctl import threadpool_info
        X = np.random.default_rng(0).normal(size=(1500, 4000))
        model = sh.ElasticNet(cv=100).fit(X[:100, :3], X[:100, 0])
        before, blas = model.coef_, threadpool_info()
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.fit(X, X.sum(axis=1))
        except KeyboardInterrupt:
            for thread in threading.enumerate()[1:]:
                thread.join()
            print(model.coef_ is before, threadpool_info() == blas)
    """
    assert output(start(code)) == "True True"


@linux_only
def test_waiting_threads_hold_no_data_and_do_not_follow_a_fork():
    code = """
        import os, signal, threading, weakref, numpy as np, shrinkage as sh
        X = np.random.default_rng(0).normal(size=(20_000, 100))
        y = X[:, 0].copy()
        coef = sh.Lasso(lam=0.1).fit(X, y).coef_
        if not os.fork():
            signal.alarm(60)
            os._exit(0 if (sh.Lasso(lam=0.1).fit(X, y).coef_ == coef).all() else 1)
        sh.Lasso(lam=0.1).fit(X, y)
        X = weakref.ref(X)
        print(X() is None, os.wait()[1])
        for thread in threading.enumerate()[1:]:
            thread.join()
    """
    assert output(start(code)) == "True 0"


FIRST_RUN = "import shrinkage as sh; print(sh.LeastSquares().fit([[0], [1], [2]], [1, 3, 5]).coef_)"


def test_two_first_runs_at_once_share_a_cache(tmp_path):
    runs = [start(FIRST_RUN, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [output(run) for run in runs] == ["[2.]", "[2.]"]
    assert list(tmp_path.rglob("*.nbi"))
    assert output(start(FIRST_RUN, NUMBA_CACHE_DIR=str(tmp_path))) == "[2.]"


def test_a_processor_with_few_vector_registers_gives_the_same_fits(tmp_path):
    """Its products are formed in smaller tiles."""
    code = """
        import numpy as np, shrinkage as sh
        rng = np.random.default_rng(0)
        for shape in (700, 45), (70, 1100):
            X = rng.normal(size=shape)
            for order in "CF":
                model = sh.Lasso(cv=3).fit(np.asarray(X, order=order), X[:, :40].sum(axis=1) + np.sin(X[:, -1]))
                print(model.held_out_error_, np.abs(model.coef_).sum())
    """
    runs = start(code), start(code, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert_allclose(*(np.array(output(run).split(), float) for run in runs), rtol=1e-7)


def test_an_install_with_nowhere_to_write(tmp_path):
    """Files stand where the cache folders would be made, which stops root too."""
    copy = shutil.copytree(Path(sh.__file__).parent, tmp_path / "shrinkage", ignore=lambda *_: ["__pycache__"])
    for folder in [copy, *(path for path in copy.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = str(copy / "__pycache__")
    environment = {"PYTHONPATH": str(tmp_path), "HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": blocked}
    assert output(start(FIRST_RUN + "; print(sh.__file__)", **environment)).split() == [
        "[2.]",
        str(copy / "__init__.py"),
    ]
