from stagewise.cli import run


def test_compile_fails_if_the_kernels_could_not_be_saved(monkeypatch, capsys):
    for step in "_run_default_models", "_run_tree_models", "_run_other_tasks":
        monkeypatch.setattr(f"stagewise.cli.commands.compile.{step}", lambda X, y: None)
    monkeypatch.setattr("stagewise.cli.commands.compile.unsaved_kernels", lambda: [])
    assert run(["compile"]) == 0
    monkeypatch.setattr("stagewise.cli.commands.compile.unsaved_kernels", lambda: ["grow"])
    assert run(["compile"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
