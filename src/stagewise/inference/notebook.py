"""What a notebook shows of a fitted model."""

from collections.abc import Iterable, Sequence
from html import escape

from stagewise.explain.reasons import strongest_columns
from stagewise.runtime.arrays import Array
from stagewise.runtime.text import spell_number
from stagewise.tables.schema import Schema
from stagewise.tasks.evaluation import Evaluation

_MOST_ROWS = 8  # of each table, so that the summary fits beside its cell


def summary_html(schema: Schema, evaluation: Evaluation | None, importances: Array, notes: list[str]) -> str:
    """The out-of-fold scores, the strongest columns and the notes. All text is escaped."""
    if evaluation is None:
        scores = "<p>The model has no out-of-fold scores.</p>"
    else:
        scores = _table(
            (f"Out of fold ({evaluation.rows:,} rows)", "Model", "Constant"),
            (
                (score.label(()), spell_number(score.model), spell_number(score.constant))
                for score in evaluation.scores[:_MOST_ROWS]
            ),
        )
    strongest = strongest_columns(schema, importances, _MOST_ROWS)
    columns = _table(
        ("Strongest columns", "Importance"), ((name, f"{share:.1%}") for name, share in strongest)
    )
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        '<div style="display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start">'
        f"<div>{scores}</div><div>{columns if strongest else ''}</div></div><ul>{items}</ul></div>"
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(_row("td", row) for row in rows)
    return f"<table><thead>{_row('th', headings)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
