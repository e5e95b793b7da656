"""Class labels: from what users give to class numbers."""

import warnings
from itertools import repeat
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.peers import ALONE, Peers
from stagewise.storage.intervals import holds_intervals, intervals_as_text
from stagewise.tables.schema import listing
from stagewise.validation.inputs import check_number, column, missing

MOST_CLASSES = 2000  # time and memory grow with each class
_MANY_CLASSES = 200  # past this many,
_ROWS_PER_CLASS = 3  # labels with fewer rows each are more likely ids or quantities


def read_target(y: Any, rows: int, warn: bool = False, name: str = "y") -> Array:
    """The target as a vector or, if there are several, a matrix with a column for each."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    target = column(name, y, rows)
    if target.ndim == 2 and target.shape[1] == 0:
        raise ValueError(f"{name} has no columns.")
    if target.ndim == 2 and target.shape[1] == 1:
        if warn:
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        return target[:, 0]
    return target


def _distinct(labels: Array) -> Array:
    try:
        return np.array(sorted(set(labels.tolist())), object) if labels.dtype == object else np.unique(labels)
    except TypeError:
        raise ValueError("Unknown label type: y mixes text with numbers or other values.") from None


def find_classes(labels: Array, peers: Peers = ALONE) -> Array:
    """The sorted labels of a classification target, or an error if it does not look like one."""
    if count := np.count_nonzero(missing(labels)):
        raise ValueError(f"y is missing (NaN) in {count:,} of {len(labels):,} rows. Drop or fill those rows.")
    parts = peers.gather((_distinct(labels)[: MOST_CLASSES + 1], len(labels)))
    classes = _distinct(np.concatenate([part for part, size in parts if size]))
    rows = sum(n for _, n in parts)
    if any(isinstance(label, float) and label % 1 != 0 for label in classes.real.tolist()):
        raise ValueError(
            "Unknown label type: continuous. y has fractions or infinity; use a regressor for numbers."
        )
    if len(classes) > MOST_CLASSES or len(classes) > max(_MANY_CLASSES, rows / _ROWS_PER_CLASS):
        raise ValueError(
            f"y has too many classes: at least {len(classes):,} in {rows:,} rows. "
            f"The limit is {MOST_CLASSES:,}, with {_ROWS_PER_CLASS} rows a class beyond {_MANY_CLASSES}. "
            "If it is a quantity, use a regressor."
        )
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. A classifier needs two or more.")
    return classes


def class_numbers(labels: Array, classes: Array, name: str = "y") -> Array:
    """Each label's position in `classes`. An interval and its text are the same label."""
    if holds_intervals(labels) != holds_intervals(classes):
        labels = intervals_as_text(labels)
        classes = intervals_as_text(classes)
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        numbers = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        known = classes[numbers] == labels
    else:
        positions = {label: number for number, label in enumerate(classes.tolist())}
        numbers = np.fromiter(map(positions.get, labels.tolist(), repeat(-1)), np.intp, len(labels))
        known = numbers >= 0
    if not known.all():
        unknown = list(dict.fromkeys(labels[~known][:1000].tolist()))
        raise ValueError(f"{name} has labels that the training rows do not: {listing(unknown)}.")
    return numbers


def label_matrix(labels: Array, name: str = "y") -> Array:
    """A multi-label target as float64 of shape (labels, rows)."""
    if count := np.count_nonzero(~((labels == 0) | (labels == 1)).all(axis=1)):
        raise ValueError(f"With several columns, {name} must hold only 0 and 1, but {count:,} rows do not.")
    return np.ascontiguousarray(labels.T, np.float64)


def class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    """A factor for each class, from "balanced" or a mapping of labels. `totals` are the classes' weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(totals.mean(), totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict of labels, not {class_weight!r}.")
    factors = {label: check_number("Each class_weight", w, zero=True) for label, w in class_weight.items()}
    labels = classes.tolist()
    # As in scikit-learn, a fold may lack a class. Only beside a class with no weight does it look misspelt.
    absent = [label for label in factors if label not in labels]
    if absent and not factors.keys() >= set(labels):
        raise ValueError(f"class_weight has labels that the training rows do not: {listing(absent)}.")
    return np.array([factors.get(label, 1.0) for label in labels])
