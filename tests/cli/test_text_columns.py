"""Text in files, whole or streamed."""

import numpy as np
import pandas as pd
import pytest

import stagewise as sw
from stagewise.io import spool, streams


@pytest.mark.parametrize("streamed", [False, True])
def test_a_file_with_text_gives_the_model_of_its_table(command, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(streams, "BLOCK_BYTES", 1500)
        monkeypatch.setattr(streams, "BATCH_BYTES", 3000)
        monkeypatch.setattr(spool, "MEMORY_BYTES", 4000)
    random = np.random.default_rng(0)
    words = ["".join(word) for word in random.choice(list("abcdefghijklmnop"), (50, 6))]
    moods = random.choice(["happy", "angry"], 300)
    table = pd.DataFrame({"note": [" ".join([mood, *random.choice(words, 5)]) for mood in moods]})
    table["mail"] = [f"{words[row % 50]}{row}@example.com" for row in range(300)]
    table["y"] = ((moods == "happy") + random.normal(size=300) / 10).round(3)
    table[:250].to_csv("t.csv", index=False)
    table[250:].to_csv("new.csv", index=False)
    printed = command("fit t.csv --target y -o m.model")
    assert "note category, 250 levels" in printed and "Column 'note' is read as text" in printed
    assert "mail left out: text that is different in every row" in printed
    assert "count as missing" not in command("predict m.model new.csv -o p.csv")
    expected = sw.StagewiseRegressor().fit(table[["note"]][:250], table.y[:250]).predict(table[250:])
    np.testing.assert_allclose(pd.read_csv("p.csv").iloc[:, -1], expected, atol=1e-5)
    assert np.abs(expected - table.y[250:]).mean() < 0.15
    assert "--categorical" in command("export m.model", status=1)
