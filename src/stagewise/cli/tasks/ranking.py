"""What the commands add for rankers: the column of queries, and each row's rank."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stagewise.cli.answers import Answers
from stagewise.cli.applying import FeatureBatch
from stagewise.cli.expected import Expected, Loaded
from stagewise.inference.assessment import task_of
from stagewise.inference.saved import name_of
from stagewise.io.files import TableFile
from stagewise.io.spool import Spool
from stagewise.runtime.arrays import Array
from stagewise.runtime.notes import note
from stagewise.tables.values import decoded, from_arrow
from stagewise.tasks.ranking_metrics import ranks_within

SCORE = "score"
RANK = "rank"


def with_query_column(model: Loaded, expected: Expected, query: str | None) -> Expected:
    """Return what is `expected` of a labelled file, with the `query` column in the place of the fit's."""
    if not _is_ranker(model, query):
        return expected
    if not (query := query or expected.noted("query", str)):
        raise ValueError("The model was saved from Python and does not name its queries. Pass --query.")
    return replace(expected, source={**expected.source, "query": query})


def column_to_rank_by(model: Loaded, expected: Expected, file: TableFile, query: str | None) -> str | None:
    """The file's column of queries: the one named, or else that of the fit. None if there are no ranks."""
    if not _is_ranker(model, query):
        return None
    if query:
        return file.find(query)[0]
    try:
        return file.find(expected.noted("query", str))[0]
    except ValueError:
        note(f"{file.path} has no column of queries that the model knows, so no ranks. --query names one.")
        return None


def _is_ranker(model: Loaded, query: str | None) -> bool:
    """Raise if it is not, but a `query` column is named."""
    if query and not task_of(model).by_group:
        raise ValueError(f"--query needs a ranker, not a {name_of(model)}.")
    return task_of(model).by_group


class RankingAnswers(Answers):
    """The score. `with_ranks` adds the rank, which needs the whole file."""

    def predictions(self, X: FeatureBatch, extra: dict[str, Array]) -> dict[str, Array]:
        return {SCORE: self.model.predict(X, **extra)}


def with_ranks(batches: Iterable[pa.Table], query: str, keep_query: bool) -> Iterator[pa.Table]:
    """Add each row's rank in its `query`, from 1; none where that is missing.

    A query's rows may lie anywhere, so the batches wait in a spool until all are scored.
    """
    spool = Spool()
    ids = []
    scores = []
    for batch in batches:
        if RANK in batch.column_names:
            raise ValueError(f"Cannot keep {RANK!r}: the output has a column of that name.")
        ids.append(_cleaned(batch[query]))
        scores.append(batch[SCORE].to_numpy())
        spool.append(batch if keep_query else batch.drop_columns(query))
    keys = pa.chunked_array(ids)
    groups = pc.index_in(keys, pc.unique(keys)).to_numpy()
    missing = keys.is_null(nan_is_null=True).to_numpy()
    ranks = pa.array(ranks_within(groups, np.concatenate(scores)), mask=missing)
    for batch in spool:
        yield batch.add_column(batch.column_names.index(SCORE) + 1, RANK, ranks[: len(batch)])
        ranks = ranks[len(batch) :]


def _cleaned(column: pa.ChunkedArray) -> pa.Array:
    """Ids as they stand in a file, without outer spaces. A blank one is missing."""
    ids = decoded(from_arrow(column))
    if ids.type not in (pa.string(), pa.large_string()):
        return ids
    ids = pc.utf8_trim_whitespace(ids)
    return pc.if_else(pc.equal(ids, ""), None, ids)
