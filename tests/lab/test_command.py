import subprocess
import sys

import pytest
from matplotlib.image import imread

from shrinkage.cli import lab, run
from shrinkage.lab.catalogue import EXPERIMENTS, find


def test_list_names_every_experiment_and_loads_nothing_heavy():
    script = "import sys; from shrinkage.cli import run; run(['lab', 'list']); assert 'numpy' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(experiment.name in printed for experiment in EXPERIMENTS)


def test_all_hands_each_experiment_the_options_that_it_takes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(lab, "EXPERIMENTS", (find("5"), find("9")))
    assert run(["lab", "all", "--out", str(tmp_path / "new"), "--order", "7", "--width", "5"]) == 0
    printed = capsys.readouterr().out
    assert "order 7, no constraint" in printed
    assert "20 < bmi <= 25" in printed
    assert all(imread(tmp_path / "new" / name).std() > 0 for name in ("budget.png", "bins.png"))


@pytest.mark.parametrize("name", ["profiles", "bins"])
def test_a_table_as_people_save_it_keeps_its_names_as_text(name, tmp_path, capsys):
    rows = [f"{k},5;{'ab'[k % 2]};{k * k % 17 if k else ''}" for k in range(30)]
    (tmp_path / "t.csv").write_text("\n".join([r"$\bad{$;kind;y", *rows]))
    options = ["--table", str(tmp_path / "t.csv"), "--target", "y", "--column", r"$\bad{$", "--column", "kind"]
    assert run(["lab", name, "--out", str(tmp_path), *options]) == 0
    assert r"$\bad{$" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eleven", "no experiment 'eleven'"),
        ("noise --samples 1", "--samples must be from 2 to 200"),
        ("all --noise nan", "--noise must be from 0"),
        ("budget --strength -1", "--strength must be"),
        ("digits --order 3", "no use for --order"),
        ("interpolants --order 4", "--order of at least 16"),
        ("bins --column bmx", "did you mean 'bmi'"),
        ("bins --column progression", "is the target"),
        ("bins --width 0.0001", "too narrow"),
        ("profiles --table absent.csv", "no file"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(arguments, message, tmp_path, capsys):
    assert run(["lab", *arguments.split(), "--out", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
