"""Reading the file of an estimator, up to where its classes are needed."""

from stagewise.runtime.files import StrPath
from stagewise.storage.archive import open_archive
from stagewise.storage.codec import RawRecord, parse
from stagewise.storage.migrations import migrate


def read_estimator(path: StrPath) -> RawRecord:
    """Return the fields `name`, `parameters` and `fitted`, as the current format would hold them."""
    content, arrays, version = open_archive(path)
    stored = RawRecord("estimator", {"name": content["estimator"], **parse(content["state"], arrays)})
    return migrate(stored, version)
