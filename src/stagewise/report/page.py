"""One HTML file that describes a fitted model of a table."""

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import stagewise
from stagewise.estimators.base import TableEstimator
from stagewise.explain.reasons import strongest_columns
from stagewise.export.support import check_table_model
from stagewise.inference.source import noted, source_of
from stagewise.report import pictures
from stagewise.report.columns import MOST_COLUMNS, describe_columns
from stagewise.report.effects import strongest_effects
from stagewise.report.outputs import Outputs
from stagewise.report.pictures import picture
from stagewise.report.ranking import RankingOutputs
from stagewise.report.rows import Table, assess_table
from stagewise.report.survival import SurvivalOutputs
from stagewise.report.terms import term_section
from stagewise.report.words import word_tables
from stagewise.runtime.extras import require
from stagewise.runtime.files import StrPath, replacing
from stagewise.runtime.text import spell_number
from stagewise.storage.privacy import MIN_ROWS
from stagewise.tasks.base import Task
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.ranking import Ranking
from stagewise.tasks.survival.task import Survival

_NAMED_COLUMNS = 3  # in one sentence
_OUTPUTS: dict[type[Task], type[Outputs]] = {Survival: SurvivalOutputs, Ranking: RankingOutputs}
"""For the tasks whose pictures are not those of numbers or classes."""


def write_report(
    model: TableEstimator,
    X: Any = None,
    y: Any = None,
    path: StrPath = "report.html",
    *,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    title: str | None = None,
    target_names: Sequence[str] | None = None,
) -> None:
    """Write a report on a fitted `Stagewise*` or `GradientBoosting*` model, as one file with no links.

    X and y may be new rows or the training table. For the latter, and without y, the scores are the
    out-of-fold ones that the model stores. The page shows nothing of any one row. With y, a ranker
    needs each row's query in `groups`.
    """
    check_table_model(model, "have a report")
    jinja = require("jinja2", "report")
    if X is None and not (y is None and sample_weight is None and offset is None):
        raise ValueError("y, sample_weight and offset describe the rows of X, which is missing.")
    with replacing(path) as scratch:
        table = None if X is None else Table.read(model, X, y, sample_weight, offset, groups)
        content = _content(model, table, _target_names(model, y, target_names))
        environment = jinja.Environment(autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True)
        environment.filters |= {"number": spell_number, "count": "{:,}".format, "percent": "{:.1%}".format}
        template = environment.from_string(files("stagewise.report").joinpath("page.html").read_text("utf-8"))
        scratch.write_text(template.render(content, title=title), "utf-8", "backslashreplace")


def _target_names(model: TableEstimator, y: Any, given: Sequence[str] | None) -> list[str]:
    count = model.task_.targets
    if given is not None:
        if len(given := [given] if isinstance(given, str) else list(given)) != count:
            raise ValueError(f"target_names has {len(given)} name(s), but the model has {count} target(s).")
        return list(map(str, given))
    own = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    for names in own, noted(source_of(model), "targets", list):
        if len(names) == count and all(isinstance(name, str) and name for name in names):
            return list(names)
    return ["target"] if count == 1 else [f"target {at}" for at in range(count)]


def _content(model: TableEstimator, table: Table | None, targets: list[str]) -> dict[str, Any]:
    """The template's variables."""
    too_few = table is not None and table.size < MIN_ROWS
    if too_few:
        table = None
    scored = assess_table(model, table)
    if scored is not None and scored.evaluation.rows < MIN_ROWS:
        scored = None
    kind = _OUTPUTS.get(type(model.task_), Outputs)
    outputs = kind(model, targets, None if scored is None else scored.evaluation)
    curves = any(map(len, model.history_.values()))
    terms = term_section(model)
    bars = 0.8 + 0.2 * min(20, model.schema_.width)
    return {
        "model": model,
        "estimator": type(model).__name__,
        "version": stagewise.__version__,
        "targets": targets,
        "outputs": outputs,
        "table": table,
        "scored": scored,
        "strongest": strongest_columns(model.schema_, model.feature_importances_, _NAMED_COLUMNS),
        "rule": model.task_.decision_rule(),
        "baseline": model.task_.baseline(model.uses_offset_ or bool(model.offset_columns_)),
        **({} if scored is None else _scores(outputs, scored.evaluation)),
        "criterion": pictures.criterion(model),
        "too_few": too_few,
        "min_rows": MIN_ROWS,
        "curves": curves and picture(_CURVES, partial(pictures.learning_curves, model), 5.4),
        "importances": picture(_IMPORTANCES, partial(pictures.importances, model), 7, bars),
        "terms": terms,
        "effects": [] if table is None or terms else outputs.effects(strongest_effects(model, table)),
        "columns": describe_columns(model, table, noted(source_of(model), "readings", dict)),
        "words": word_tables(model.schema_, outputs.names),
        "most_columns": MOST_COLUMNS,
    }


_CURVES = "Learning curves on held-out rows. Lower is better, and a dot marks the stopping round."
_IMPORTANCES = "Each column's share of the model's importance; up to 20 columns."


def _scores(outputs: Outputs, evaluation: Evaluation) -> dict[str, Any]:
    return {
        "truth": outputs.against_truth(evaluation),
        "confusion": outputs.confusion(evaluation),
        "coverage": outputs.coverage(evaluation),
        "decisions": outputs.model.task_.decision_tables(evaluation, outputs.targets),
        "precision_recall": outputs.precision_recall(evaluation),
    }
