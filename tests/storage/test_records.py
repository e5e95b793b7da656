"""The registry of records, migrations, and what format 1 keeps."""

import runpy
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

import stagewise as sw
from stagewise.losses import HuberLoss, TweedieLoss
from stagewise.report.rows import Table, assess_table
from stagewise.storage import migrations
from stagewise.storage.archive import FORMAT
from stagewise.storage.codec import RawRecord, build_records, decode, encode
from stagewise.storage.registry import record

HERE = Path(__file__).parent
TABLES, Y = runpy.run_path(str(HERE / "make_models.py"))["inputs"]()


@record("tests.span", "low high")
@dataclass
class Span:
    low: float
    high: float


def test_a_class_outside_the_package_is_saved_under_its_tag():
    content, arrays = encode([Span(1, 2)])
    assert content == [{"record": ["tests.span", {"low": 1, "high": 2}]}]
    assert decode(content, arrays) == [Span(1, 2)]
    with pytest.raises(ValueError, match="high"):
        decode({"record": ["tests.span", {"low": 1}]}, [])


def test_a_tag_is_used_once_and_lists_every_field():
    with pytest.raises(TypeError, match="high"):
        record("tests.other", "low")(Span)
    with pytest.raises(ValueError, match="already belongs"):
        record("forest", "low high")(Span)


def test_steps_run_in_order_and_only_on_older_files(monkeypatch):
    monkeypatch.setattr(migrations, "_STEPS", defaultdict(list))
    migrations.add_field("tests.range", "width", 3, to=FORMAT)

    @migrations.upgrades("tests.range", to=FORMAT)
    def as_span(old):
        low = old.fields["start"]
        return RawRecord("tests.span", {"low": low, "high": low + old.fields["width"]})

    old = RawRecord("estimator", {"parts": (RawRecord("tests.range", {"start": 1}),)})
    assert build_records(migrations.migrate(old, FORMAT - 1).fields) == {"parts": (Span(1, 4),)}
    assert migrations.migrate(old, FORMAT) is old


@pytest.mark.parametrize("loss", [TweedieLoss(1.3), HuberLoss(0.7), HuberLoss()])
def test_a_loss_keeps_its_parameters(loss, tmp_path):
    X = TABLES["numbers"]
    model = sw.GradientBoostingRegressor(n_estimators=3, loss=loss, n_jobs=1).fit(X, Y.clip(min=0))
    model.save(tmp_path / "m.model")
    refitted = sw.load(tmp_path / "m.model").fit(X, Y.clip(min=0))
    np.testing.assert_array_equal(refitted.predict(X), model.predict(X))


def test_an_attribute_that_is_not_listed_is_named(tmp_path):
    model = sw.load(HERE / "models" / "1" / "MatchingPursuit.model")
    model.remark_ = "mine"
    with pytest.warns(UserWarning, match="remark_"):
        model.save(tmp_path / "m.model")


def test_a_model_of_format_1_still_knows_its_rows():
    model = sw.load(HERE / "models" / "1" / "StagewiseRegressor.model")
    X = TABLES["table"]
    whole = assess_table(model, Table.read(model, X[::-1], Y[::-1], None, None))
    assert whole.out_of_fold
    assert whole.evaluation.scores[0].model == pytest.approx(
        root_mean_squared_error(Y, model.oof_prediction_)
    )
    part = assess_table(model, Table.read(model, X[:50], Y[:50], None, None))
    assert part.flattering and part.about.startswith("50 of the 50 rows")


def test_the_report_names_what_format_1_lacks(tmp_path):
    sw.write_report(
        sw.load(HERE / "models" / "1" / "GradientBoostingRegressor.model"), path=tmp_path / "r.html"
    )
    assert "format 1, which stores no out-of-fold summaries" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_compact_form_of_format_1_inherits_no_rows(tmp_path):
    model = sw.load(HERE / "models" / "1" / "StagewiseClassifier.model").set_params(n_jobs=1)
    model.compact(TABLES["numbers"], n_estimators=3).save(tmp_path / "m.model")
    again = sw.load(tmp_path / "m.model")
    assert again.row_hashes_ is None and again.held_out_ is None
