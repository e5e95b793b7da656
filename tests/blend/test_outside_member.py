"""A member from outside the package: one class for it and one for its component, a list entry, an export."""

from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
import pytest

import stagewise as sw
from stagewise.blend.members import MEMBERS
from stagewise.blend.members.base import MemberFit
from stagewise.export.components import scores_of
from stagewise.models.component import Component
from stagewise.storage.registry import record


@record("tests.wave", "size")
@dataclass(frozen=True)
class Wave(Component):
    """A sine of the first feature that is too quick for the other members to follow."""

    size: float

    def add_to(self, X, scores, threads):
        scores += self.size * wave(X)

    def scaled(self, factor):
        return replace(self, size=self.size * factor)

    def used_features(self):
        return np.array([0])

    def explainer(self, owners, threads):
        return WaveExplainer(self.size, owners[:1], np.zeros(1))


@dataclass
class WaveExplainer:
    size: float
    players: np.ndarray
    base: np.ndarray
    cost: int = 10

    def values(self, X, threads):
        return self.size * wave(X)[:, None, None]


class WaveMember:
    name = "toy wave"

    def unsupported(self, dataset, settings):
        return None if dataset.outputs == 1 else "The toy wave has one output."

    def fit(self, features, settings, earlier, control):
        dataset = features.dataset
        shape = wave(dataset.X)
        left = dataset.y[0] - dataset.base[0]

        def size(rows):
            return float(shape[rows] @ left[rows] / (shape[rows] @ shape[rows]))

        scores = dataset.base + np.hstack([size(fold.train) * shape[fold.held] for fold in features.folds])
        return MemberFit(1, np.empty(0), scores[None], lambda weight, control: [Wave(size(slice(None)))])


def wave(X):
    return np.sin(500 * X[:, 0].astype(float))


@scores_of.register
def _wave_scores(component: Wave, features):
    graph = features.graph
    values = graph("Sin", graph("Mul", features.value(0), 500.0))
    return graph("Unsqueeze", graph("Mul", values, component.size), [1])


X, NEW = np.random.default_rng(0).normal(size=(2, 250, 3))


def truth(X):
    return 3 * wave(X) + X[:, 1] / 4


@pytest.fixture(scope="module")
def model():
    member = WaveMember()
    MEMBERS.append(member)
    try:
        return sw.StagewiseRegressor(cv=2, n_jobs=1).fit(X, truth(X))
    finally:
        MEMBERS.remove(member)


def test_it_predicts(model):
    assert max(model.members_, key=lambda member: member.weight).name == "toy wave"
    assert model.score(NEW, truth(NEW)) > 0.9
    np.testing.assert_allclose(model.predict(NEW[:1]), model.predict(NEW)[:1])


def test_it_is_explained(model):
    values = model.explain(NEW)
    np.testing.assert_allclose(values.sum(axis=1), model.predict(NEW), atol=1e-6)
    assert np.corrcoef(values[:, 0], wave(NEW))[0, 1] > 0.99


def test_it_is_saved(model, tmp_path):
    model.save(tmp_path / "toy.model")
    np.testing.assert_array_equal(sw.load(tmp_path / "toy.model").predict(NEW), model.predict(NEW))


def test_it_is_exported(model):
    session = onnxruntime.InferenceSession(sw.to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": NEW})[0], model.predict(NEW), atol=1e-4)


def test_it_is_in_the_report(model, tmp_path):
    sw.write_report(model, NEW, truth(NEW), tmp_path / "toy.html")
    assert "toy wave" in (tmp_path / "toy.html").read_text("utf-8")
