"""Dataframes to arrays beside LightGBM and CatBoost, and files to tables beside Arrow and pandas.

python benchmarks/tables.py [frames|files] [--quick]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import THREADS, best_time, print_header, print_row
from pyarrow import csv, json, parquet

from stagewise.io.files import read_table
from stagewise.tables.schema import Schema, take_rows

RNG = np.random.default_rng(0)


def frame(rows, numbers, categories=0, levels=20):
    table = pd.DataFrame(RNG.normal(size=(rows, numbers)).round(5)).add_prefix("x")
    names = np.array([f"level {n}" for n in range(levels)], object)
    return table.assign(**{f"c{n}": names[RNG.permutation(rows) % levels] for n in range(categories)})


def text_columns(table):
    return [name for name in table.columns if name.startswith("c")]


def peers(table, rows):
    """What each peer does to `rows` before it predicts. LightGBM takes categories only, not text."""
    import catboost
    from lightgbm.basic import _data_from_pandas

    text = text_columns(table)
    levels = [sorted(table[name].unique()) for name in text]
    coded = rows.astype(dict.fromkeys(text, "category")) if text else rows
    return (
        partial(_data_from_pandas, coded, "auto", "auto", levels),
        partial(catboost.Pool, rows, cat_features=text, thread_count=THREADS),
    ), coded


def frames():
    print_header(["Table", "pandas", "pandas, categories", "Polars", "Arrow", "LightGBM", "CatBoost"])
    cases = {
        "1 row, 30 numbers": (frame(100, 30), 1),
        "1 row, 25 numbers and 5 categories": (frame(100, 25, 5), 1),
        "1,000 rows, 25 numbers and 5 categories": (frame(1000, 25, 5), None),
        "500,000 rows, 25 numbers and 5 categories": (frame(500_000, 25, 5), None),
        "1,000 rows, 10,000 numbers": (frame(1000, 10_000), None),
        "1,000,000 levels in one column": (frame(1_000_000, 1, 1, 1_000_000), None),
    }
    for title, (table, count) in cases.items():
        schema, rows = Schema.infer(table), take_rows(table, range(count)) if count else table
        others, coded = peers(table, rows)
        ours = (rows, coded, pl.from_pandas(rows), pa.Table.from_pandas(rows, preserve_index=False))
        calls = (*(partial(schema.encode, X) for X in ours), *others)
        print_row([title, *(1e3 * best_time(call, 100, 0.3) for call in calls)])
    row = np.ones((1, 30))
    encode = Schema.infer(row).encode
    print(f"\nOne row of an array: {1e3 * best_time(lambda: [encode(row) for _ in range(1000)]):.2g} µs")


def files():
    """Seconds to read each file, and our speed as a share of the faster peer's."""
    print_header(["File", "MB", "stagewise", "Arrow", "pandas", "Speed ratio"])
    pa.set_cpu_count(THREADS)
    rows = 100_000 if "--quick" in sys.argv else 1_000_000
    table = pa.Table.from_pandas(frame(rows, 25, 5))
    wide = pa.Table.from_pandas(frame(500, rows // 100))
    small = table[: rows // 5].to_pandas()
    plain = (csv.read_csv, pd.read_csv)
    german = (
        partial(
            csv.read_csv,
            parse_options=csv.ParseOptions(delimiter=";"),
            convert_options=csv.ConvertOptions(decimal_point=","),
        ),
        partial(pd.read_csv, sep=";", decimal=","),
    )
    cases = {
        "long.csv": (partial(csv.write_csv, table), plain),
        "wide.csv": (partial(csv.write_csv, wide), plain),
        "commas.csv": (partial(pl.from_arrow(table).write_csv, separator=";", decimal_comma=True), german),
        "long.parquet": (partial(parquet.write_table, table), (parquet.read_table, pd.read_parquet)),
        "rows.jsonl": (
            pl.from_pandas(small).write_ndjson,
            (json.read_json, partial(pd.read_json, lines=True)),
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, readers) in cases.items():
            write(path := Path(folder) / name)
            ours, *others = (best_time(partial(reader, path), 5, 2) for reader in (read_table, *readers))
            print_row([name, path.stat().st_size // 10**6, ours, *others, min(others) / ours])


if __name__ == "__main__":
    for part in [word for word in sys.argv[1:] if word != "--quick"] or ["frames", "files"]:
        {"frames": frames, "files": files}[part]()
