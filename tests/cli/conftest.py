from types import SimpleNamespace

import pytest
from sales import numbers, sales

from shrinkage.cli import run


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder that holds sales.csv and numbers.csv."""
    monkeypatch.chdir(tmp_path)
    sales().to_csv("sales.csv", index=False)
    numbers().to_csv("numbers.csv", index=False)

    def command(line, *more):
        code = run([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return command
