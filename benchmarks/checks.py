"""The checks on real tables: their share of a fit and of a prediction, false alarms, and findings.

    python benchmarks/checks.py FOLDER [--only pima ...] [--trees]

FOLDER is as `real_tables.py` describes it. Times are CPU seconds on one thread. `--trees` fits
`GradientBoosting*` in place of the default model, which is quicker and leaves the checks a larger share.
"""

import argparse
import copy
import time
import timeit
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from real_tables import splits

import stagewise as sw
from stagewise.estimators import base

STEPS = ("column_importances", "findings", "profile_table")
RECORDS = 200


def share_of_fit(model, X, y):
    """Fit, and return the share of the time that the checks took."""
    spent = []

    def timed(function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        spent.append(time.process_time() - start)
        return result

    with ExitStack() as stack:
        for step in STEPS:
            stack.enter_context(patch.object(base, step, partial(timed, getattr(base, step))))
        start = time.process_time()
        model.fit(X, y)
    return sum(spent) / (time.process_time() - start)


def added_to_prediction(model, X):
    """The time that checking adds to a call, as a share."""
    unchecked = copy.copy(model)
    unchecked.monitor_ = None
    timers = [timeit.Timer(partial(one.predict, X), timer=time.process_time) for one in (model, unchecked)]
    times = [[timer.timeit(1 + 20 // len(X)) for timer in timers] for _ in range(7)]
    checked, plain = map(min, zip(*times, strict=True))
    return checked / plain - 1


def alarms(model, batches):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for batch in batches:
            model.predict(batch)
    return sum(one.category is sw.DataWarning for one in caught)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--trees", action="store_true")
    options = parser.parse_args()
    family = "GradientBoosting" if options.trees else "Stagewise"
    for name in options.only or pd.read_csv(options.folder / "index.csv")["name"]:
        split = next(iter(splits(options.folder, name)))
        model = getattr(sw, family + ("Regressor" if split.task == "regression" else "Classifier"))(n_jobs=1)
        share = share_of_fit(model, split.X, split.y)
        X = split.X_test
        records = [X[row : row + 1] for row in range(min(RECORDS, len(X)))]
        print(
            f"{name}: {share:.1%} of the fit; {added_to_prediction(model, X[:1]):+.1%} for a row, "
            f"{added_to_prediction(model, X):+.1%} for all; alarms: {alarms(model, [X])} for all, "
            f"{alarms(model, records)} in {len(records)} records",
            *model.notes_,
            sep="\n    ",
            flush=True,
        )


if __name__ == "__main__":
    main()
