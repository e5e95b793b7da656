import pytest

from stagewise.io import streams
from stagewise.io.files import read_table
from stagewise.io.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / name, ReadOptions(**options)).to_pydict()

    return read


@pytest.fixture(params=[2**20, 24], ids=["one batch", "many batches"])
def batch_size(request, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(streams, "BATCH_BYTES", 2 * request.param)
