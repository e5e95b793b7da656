"""Bringing the contents of an older file up to the current format, before any class is built.

A migration sees plain values: numbers, text, containers, arrays and `RawRecord`s. It imports no class of a
model, so it keeps working when those change. Its result must behave as the old model did.

    add_field("column", "zone", None)       # a new field, with the value that keeps the old behaviour

    @upgrades("smoother")                   # any other change to a record
    def _split_bounds(old: RawRecord) -> RawRecord:
        fields = dict(old.fields)
        fields["low"], fields["high"] = fields.pop("bounds").T
        return RawRecord("smoother", fields)

    @upgrades("estimator")                  # its fields are `name`, `parameters` and `fitted`

Steps run in the order in which they are written, each on the whole model, inner records first.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stagewise.storage.archive import FORMAT
from stagewise.storage.codec import RawRecord, map_records

Upgrade = Callable[[RawRecord], object]
_STEPS: dict[int, list[Upgrade]] = defaultdict(list)
"""For each format, the steps that lead to it from the one before."""


def migrate(estimator: RawRecord, version: int) -> RawRecord:
    """Return an estimator of format `version` as the current format would hold it."""
    for target in range(version + 1, FORMAT + 1):
        for step in _STEPS[target]:
            estimator = map_records(estimator, step)
    return estimator


def upgrades(tag: str, to: int = 2) -> Callable[[Upgrade], Upgrade]:
    """Return a decorator for a function that replaces each record of this tag in files before format `to`."""

    def register(upgrade: Upgrade) -> Upgrade:
        _STEPS[to].append(partial(_if_tagged, tag, upgrade))
        return upgrade

    return register


def _if_tagged(tag: str, upgrade: Upgrade, old: RawRecord) -> object:
    return upgrade(old) if old.tag == tag else old


def add_field(tag: str, name: str, value: object, to: int = 2) -> None:
    """Give each record of this tag, in files before format `to`, a field with a constant value."""
    upgrades(tag, to)(lambda old: RawRecord(tag, {**old.fields, name: value}))


# Format 1 to format 2

_FORMAT_1_TAGS = {
    "Binner": "bins",
    "BorrowedLines": "linear_models",
    "BorrowedTrees": "sklearn_trees",
    "Calibration": "calibration",
    "Cells": "cell_table",
    "Column": "column",
    "Committee": "ensemble",
    "Derived": "derived_features",
    "Design": "preprocessing",
    "Embedding": "embedding",
    "Family": "kernel_settings",
    "Forest": "forest",
    "Grid": "grid",
    "HeldOut": "row_scores",
    "Imprint": "row_hashes",
    "LandmarkSum": "kernel_expansion",
    "Nodes": "kernel_points",
    "Polyline": "polyline",
    "Scaling": "scaling",
    "Schema": "schema",
    "Signs": "sign_rules",
    "Smooth": "kernel_fit",
    "Smoother": "smoother",
    "Splitter": "splitter",
    "Statistic": "target_encoding",
    "Steps": "smooth_steps",
    "TableModel": "model",
    "Template": "base_estimator",
    "Trees": "tree_set",
    "Unsaved": "placeholder",
}


def _replace_class_name(old: RawRecord) -> RawRecord:
    """Format 1 tagged a record with its class's name, and two classes were called Member."""
    if old.tag == "estimator":
        return old
    if old.tag == "Member":
        return RawRecord("member_summary" if "name" in old.fields else "bandwidth_fit", old.fields)
    return RawRecord(_FORMAT_1_TAGS[old.tag], old.fields)


_STEPS[2].append(_replace_class_name)

add_field("column", "ignored", ())
add_field("column", "numeric", False)
add_field("preprocessing", "blanked", ())

add_field("column", "zone", "UTC")  # calendar parts were in UTC, and so were times without a zone
add_field("column", "matching", "exact")
add_field("column", "ranked", False)
add_field("schema", "cleaning", None)


@upgrades("calibration")
def _group_noise_model(old: RawRecord) -> RawRecord:
    fields = dict(old.fields)
    noise = {"forest": fields.pop("noise"), "features": fields.pop("features")}
    return RawRecord("calibration", {**fields, "noise": RawRecord("noise_model", noise)})


@upgrades("estimator")
def _add_offset_columns(old: RawRecord) -> RawRecord:
    """A format-1 model took its offset as an argument only."""
    fitted = old.fields["fitted"]
    if "uses_offset_" not in fitted:
        return old
    columns = RawRecord("offset_columns", {"exposure": None, "offset": None})
    return RawRecord("estimator", {**old.fields, "fitted": {**fitted, "offset_columns_": columns}})


@upgrades("estimator")
def _add_digest_and_evaluation(old: RawRecord) -> RawRecord:
    """Neither can be made without the training table, so the model keeps its rows' hashes and scores."""
    fitted = old.fields["fitted"]
    if "imprint_" not in fitted:
        return old
    digest = RawRecord("digest", {"rows": fitted["imprint_"].fields["trained"], "value": None})
    fitted = {**fitted, "digest_": digest, "oof_evaluation_": None}
    return RawRecord("estimator", {**old.fields, "fitted": fitted})


add_field("scaling", "bends", None)
add_field("kernel_fit", "inflation", 1.0)
add_field("kernel_fit", "widens", False)


def _no_limits(*shape: int) -> object:
    return np.tile([-np.inf, np.inf], (*shape, 1))


@upgrades("embedding")
def _add_feature_limits(old: RawRecord) -> RawRecord:
    return RawRecord(old.tag, {**old.fields, "limits": _no_limits(len(old.fields["features"]))})


@upgrades("derived_features")
def _add_operand_limits(old: RawRecord) -> RawRecord:
    return RawRecord(old.tag, {**old.fields, "limits": _no_limits(len(old.fields["arithmetic"]), 2)})


@upgrades("kernel_expansion")
def _count_typical_landmarks(old: RawRecord) -> RawRecord:
    return RawRecord(old.tag, {**old.fields, "typical": len(old.fields["points"])})


@upgrades("estimator")
def _add_task(old: RawRecord) -> RawRecord:
    """Format 1 left the task to be told from the model's link, the classes and the parameters."""
    fitted = dict(old.fields["fitted"])
    if "imprint_" not in fitted:
        return old
    fitted["row_hashes_"] = fitted.pop("imprint_")
    link = fitted["model_"].fields["link"]
    outputs = len(fitted["model_"].fields["base"])
    classes = fitted.pop("classes_", None)
    if classes is None:
        fitted["task_"] = _regression_task(link, outputs, old.fields["parameters"])
    elif link == "logit" and outputs > 1:
        fitted["task_"] = RawRecord("labels", {"targets": outputs})
    else:
        fitted["task_"] = RawRecord("classes", {"classes": classes, "weights": None, "threshold": None})
    if fitted["calibration_"] is not None:
        fitted["calibration_"] = RawRecord(
            "calibration", {**fitted["calibration_"].fields, "positive": link == "log"}
        )
    return RawRecord("estimator", {**old.fields, "fitted": fitted})


def _regression_task(link: str, outputs: int, parameters: dict[str, Any]) -> RawRecord:
    loss = parameters["loss"] if isinstance(parameters["loss"], str) else ""
    fields = {
        "link": link,
        "targets": 1 if link in ("sorted", "softmax") else outputs,
        "outputs": outputs,
        "power": {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}.get(loss),
    }
    if loss != "quantile":
        return RawRecord("regression", fields)
    levels = np.atleast_1d(0.5 if parameters["quantile"] is None else parameters["quantile"])
    return RawRecord("quantiles", {**fields, "levels": tuple(levels.tolist())})


@upgrades("model")
def _list_components(old: RawRecord) -> RawRecord:
    forest = old.fields["forest"]
    derived = old.fields["derived"]
    components = old.fields["smoother"], RawRecord("tree_component", {"forest": forest})
    width = len(forest.fields["binner"].fields["edge_starts"]) - 1
    fields = {
        "width": width if derived is None else derived.fields["width"],
        "base": old.fields["base"],
        "components": tuple(component for component in components if component is not None),
        "derived": derived,
        "floor": None,
    }
    return RawRecord("model", fields)


@upgrades("estimator")
def _add_time_scores(old: RawRecord) -> RawRecord:
    fitted = old.fields["fitted"]
    if "uses_offset_" not in fitted:
        return old
    return RawRecord("estimator", {**old.fields, "fitted": {**fitted, "time_scores_": None}})


add_field("column", "text", None)


@upgrades("estimator")
def _rename_ensemble(old: RawRecord) -> RawRecord:
    fitted = dict(old.fields["fitted"])
    if "committee_" in fitted:
        fitted["ensemble_"] = fitted.pop("committee_")
    return RawRecord("estimator", {**old.fields, "fitted": fitted})


@upgrades("estimator")
def _add_monitor(old: RawRecord) -> RawRecord:
    fitted = old.fields["fitted"]
    if "uses_offset_" not in fitted:
        return old
    return RawRecord("estimator", {**old.fields, "fitted": {**fitted, "monitor_": None}})
