"""What `stagewise fit` prints before and after the fit."""

from stagewise.cli.labelled import Batch
from stagewise.cli.reading import Reading
from stagewise.cli.scores import counted_rows, log_exposures, predict_values, print_scores
from stagewise.cli.terminal import print_table, say
from stagewise.cli.training import Training
from stagewise.estimators.additive import AdditiveEstimator
from stagewise.estimators.base import TableEstimator
from stagewise.explain.terms import HEADINGS, cells
from stagewise.runtime.notes import note
from stagewise.tables.schema import listing
from stagewise.temporal.scores import LATER, SIMILAR

_MOST_LINES = 100  # more would scroll the task and the scores out of sight
_STRONGEST = 10  # columns; the report lists the rest


def describe(reading: Reading, loss: str | None, chosen: bool) -> None:
    """Print how each column was read, and the task."""
    say(f"Read {reading.rows:,} rows and {len(reading.readings):,} columns.")
    shown = list(reading.readings.items())
    if len(shown) > _MOST_LINES:
        shown = [(name, words) for name, words in shown if not words.startswith("number")]
        shown.append((f"{len(reading.readings) - len(shown):,} others", "number"))
    print_table(("Column", "Read as"), shown)
    say()
    line = f"Task: {reading.task} of {listing(reading.roles.targets)}"
    if reading.labels is not None:
        line += f", {len(reading.labels)} classes"
    elif loss is not None:
        line += f", with the loss {loss}"
    other = "regression" if reading.task == "classification" else "classification"
    say(line + (f" (--task {other} overrides this)." if chosen and reading.label_type is int else "."))


def summarize(model: TableEstimator, training: Training, eval_set: Batch | None) -> None:
    """Print the members, the held-out scores and the strongest features."""
    among_scores = () if model.time_scores_ is None else model.time_scores_.notes()
    for sentence in model.notes_:
        if sentence not in among_scores:
            note(sentence)
    by_score = model.scoring not in (None, "loss")
    sign = -1 if by_score else 1  # a fit minimises, so it holds a score with its sign changed
    members = [(one.name, round(one.weight, 3), one.rounds, sign * float(one.loss)) for one in model.members_]
    print_table(("Member", "Weight", "Rounds", model.scoring if by_score else "Loss"), members)
    _print_scores(model, eval_set, training.reading.roles.targets)
    _print_time_scores(model, training.reading.roles.targets)
    if isinstance(model, AdditiveEstimator):
        print_table(HEADINGS, [cells(term) for term in list(model.terms_.values())[:_MOST_LINES]])
        for headings, *rows in model.further_tables():
            print_table(headings, rows[:_MOST_LINES])
        return
    ranked = sorted(
        zip(training.reading.features, model.feature_importances_, strict=True), key=lambda x: -x[1]
    )
    if strongest := [(name, f"{share:.1%}") for name, share in ranked[:_STRONGEST] if share > 0]:
        print_table(("Strongest features", "Importance"), strongest)


def _print_time_scores(model: TableEstimator, targets: list[str]) -> None:
    if (scores := model.time_scores_) is not None:
        print_table((f"Quick trees, through {scores.column}", SIMILAR, LATER), scores.lines(targets))
        for sentence in scores.trend_notes:
            say(sentence)


def _print_scores(model: TableEstimator, eval_set: Batch | None, targets: list[str]) -> None:
    if eval_set is not None:
        X, y, weight, offset, groups = eval_set
        rows = counted_rows(
            model, y, predict_values(model, X, offset), weight, log_exposures(model, X, offset), groups
        )
        print_scores("Validation", model.task_, model.task_.evaluate(rows), targets)
    elif model.oof_evaluation_ is not None:
        print_scores("Out of fold", model.task_, model.oof_evaluation_, targets)
