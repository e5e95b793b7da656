import numpy as np
import pandas as pd
import pytest

from stagewise.cli import run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and returns what it printed. One text is split into words."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        found = run(arguments[0].split() if len(arguments) == 1 else list(map(str, arguments)))
        printed = capsys.readouterr()
        assert found == status, printed.err
        return " ".join((printed.out + printed.err).split())

    return call


@pytest.fixture
def policies():
    """Claims follow a known rate, for each year insured."""
    rng, rows = np.random.default_rng(0), 240
    table = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows).round(1),
            "power": rng.uniform(40, 200, rows).round(1),
            "region": rng.choice([f"region {k}" for k in range(15)], rows),
            "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "years": rng.uniform(0.1, 3, rows).round(2),
        }
    )
    table["claims"] = rng.poisson(table.years * np.exp(2 - table.age / 40))
    table["cost"] = (table.power * 10 - table.age * 5 + rng.normal(0, 100, rows)).round(2)
    table["risk"] = np.where(table.cost > 1300, "high", "low")
    return table
