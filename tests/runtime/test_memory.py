"""The room that cgroups leave, read from a made-up hierarchy, and the fits that it refuses."""

import numpy as np
import pytest
import scipy.sparse as sp

import shrinkage as sh
from shrinkage.runtime import memory

MB = 10**6
VERSIONS = {
    2: ("0::/job/step", "", "memory.max", "memory.current", "", "max"),
    1: ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63 - 4096),
}


@pytest.fixture(params=VERSIONS)
def cgroup(request, tmp_path, monkeypatch):
    line, controller, limit_file, usage_file, prefix, unlimited = VERSIONS[request.param]
    (tmp_path / "membership").write_text(f"7:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)

    def make(name, limit, used, mapped=0):
        (folder := tmp_path / controller / name).mkdir(parents=True, exist_ok=True)
        (folder / limit_file).write_text(f"{limit or unlimited}\n")
        (folder / usage_file).write_text(f"{used}\n")
        (folder / "memory.stat").write_text(f"{prefix}active_file {mapped}\n{prefix}inactive_file 0\n")

    return make


def test_mapped_pages_are_not_counted_as_used(cgroup):
    cgroup("job/step", 200 * MB, 199 * MB, mapped=180 * MB)
    assert memory.available_memory() == 181 * MB
    memory.require_memory(100 * MB / 8, "The fit")


def test_a_limit_further_up_binds(cgroup):
    cgroup("job/step", None, 10 * MB)
    cgroup("job", 100 * MB, 30 * MB)
    assert memory.available_memory() == 70 * MB
    with pytest.raises(MemoryError, match="The fit needs"):
        memory.require_memory(100 * MB / 8, "The fit")


def test_a_container_sees_only_its_own_folder(cgroup):
    cgroup("", 100 * MB, 30 * MB)
    assert memory.available_memory() == 70 * MB


@pytest.mark.parametrize(
    ("model", "rows", "words"),
    [
        (sh.Ridge(cv=3), 3000, 2**17),
        (sh.Ridge(shrink_toward=0.1), 50, 2**17),
        (sh.LeastSquares(), 200, 40),
    ],
    ids=["iterated path", "factored path", "covariance"],
)
def test_a_fit_on_too_many_columns_is_refused_with_its_need(model, rows, words, cgroup):
    rng = np.random.default_rng(0)
    entries = np.repeat(np.arange(rows), 10), rng.integers(words, size=10 * rows)
    X = sp.csr_array((rng.random(10 * rows), entries), shape=(rows, 2**17))
    cgroup("job/step", 100 * MB, 0)
    with pytest.raises(MemoryError, match=r"needs about .* GB"):
        model.fit(X, rng.normal(size=rows))
