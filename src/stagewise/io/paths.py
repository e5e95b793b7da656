"""Which files a path stands for, and what their names say.

Arrow's datasets know no globs, and importing them would add a fifth of a second to every command.
"""

import glob
import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from stagewise.runtime.files import StrPath

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *JSON_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
_IN_FOLDERS = set(TABLE_SUFFIXES) - {".txt", ".json"}  # beside tables, those two hold notes and settings
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def split_suffix(path: Path) -> tuple[str, str]:
    """The extensions that name the format and the compression, in lower case. Either may be empty."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in COMPRESSIONS else (last, "")


def find_files(path: StrPath) -> list[Path]:
    """The file itself, or the tables in a folder or a glob, with part-2 before part-10."""
    root = Path(path)
    if root.is_file():
        return [root]
    if root.is_dir():
        found = [file for file in root.rglob("*") if _is_table(file.relative_to(root))]
    elif root.exists():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - it may be absolute
    if not (files := [file for file in found if file.is_file()]):
        raise FileNotFoundError(f"{path} holds no table." if root.is_dir() else f"{path} does not exist.")
    _refuse_transaction_logs(files)
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _is_table(relative: Path) -> bool:
    hidden = any(part.startswith((".", "_")) for part in relative.parts)
    return not hidden and split_suffix(relative)[0] in _IN_FOLDERS


def _refuse_transaction_logs(files: list[Path]) -> None:
    for folder in {folder for file in files for folder in file.absolute().parents}:
        for log, product in _TRANSACTION_LOGS.items():
            if any(folder.glob(log)):
                raise ValueError(
                    f"{folder} is a {product} table (it has {log}), so its files may hold deleted rows. "
                    "Export its current rows to Parquet."
                )


def folder_keys(file: Path, path: StrPath) -> dict[str, str | None]:
    """The columns that folders such as year=2024 give to one of the files of a folder or a glob."""
    parts = Path(path).parts
    fixed = parts if Path(path).exists() else tuple(takewhile(lambda part: not glob.has_magic(part), parts))
    pairs = (folder.split("=", 1) for folder in file.parts[len(fixed) : -1] if "=" in folder)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
