"""Columns of text in the default model."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import TimeSeriesSplit

import stagewise as sw
from stagewise.boosting.dataset import Dataset
from stagewise.boosting.folds import Folds, dealt_folds
from stagewise.boosting.row_numbers import RowNumbers
from stagewise.features.text.learning import learn_text
from stagewise.features.text.linear import LabelledTexts
from stagewise.features.text.scores import TextColumn
from stagewise.fitting.pruning import prune_schema
from stagewise.losses.logistic import LogisticLoss
from stagewise.losses.squared import SquaredError
from stagewise.tables.text.recognition import looks_like_words
from stagewise.tables.text.terms import WORD_PATTERN, Vocabulary, normalized

LATIN = "abcdefghijklmnopqrstuvwxyz"


def lexicon(alphabet=LATIN, length=6, size=60):
    random = np.random.default_rng(0)
    return ["".join(random.choice(list(alphabet), length)) for _ in range(size)]


WORDS = lexicon()
GOOD = WORDS[0]
BAD = WORDS[1]


def reviews(rows, seed=0, words=WORDS, space=" "):
    """Each text has the first word, which adds 1, or the second, which takes 1 away, among five others."""
    random = np.random.default_rng(seed)
    sides = random.integers(2, size=rows)
    texts = [space.join(random.permutation([words[side], *random.choice(words[2:], 5)])) for side in sides]
    X = pd.DataFrame({"review": texts, "x": random.normal(size=rows)})
    return X, 1 - 2 * sides + 0.3 * X.x.to_numpy() + 0.2 * random.normal(size=rows)


def regressor(**parameters):
    return sw.StagewiseRegressor(n_jobs=1, **parameters)


def text_names(model):
    return [column.name for column in model.schema_.columns if column.text is not None]


def saved_text(model, path):
    model.save(path)
    content = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode("latin-1")


@pytest.fixture(scope="module")
def model():
    return regressor().fit(*reviews(300))


def labelled(X, y, loss):
    codes = np.arange(len(y))
    _, matrix = Vocabulary.learn(list(X.review), np.ones(len(y)), 10_000)
    dataset = Dataset(X[["x"]].to_numpy(), np.zeros(1, np.int64), y[None], loss, RowNumbers.local(len(y)))
    return LabelledTexts(dataset.started(), codes, codes, matrix)


def test_the_factored_matrix_is_the_tf_idf_of_words_pairs_and_grams():
    texts = list(reviews(40)[0].review)
    vocabulary, learned = Vocabulary.learn(texts, np.ones(40), 10_000)
    words = CountVectorizer(token_pattern=WORD_PATTERN, ngram_range=(1, 2), min_df=2).fit(texts)
    grams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4), min_df=2).fit(texts)
    assert vocabulary.words == tuple(words.get_feature_names_out())
    assert vocabulary.grams == tuple(grams.get_feature_names_out())
    plain = [at for at, text in enumerate(texts) if len(set(text.split())) == 6]  # no repeated word
    expected = np.hstack([words.transform(texts).toarray(), grams.transform(texts).toarray()])
    expected = expected * vocabulary.weights
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    for matrix in learned, vocabulary.matrix(texts):
        np.testing.assert_allclose(
            (matrix.texts @ matrix.tokens).toarray()[plain], expected[plain], atol=1e-6
        )


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(texts=st.lists(st.text(max_size=12) | st.sampled_from(WORDS), min_size=1, max_size=6))
def test_any_text_has_the_same_features_alone_as_in_a_batch(model, texts):
    X = pd.DataFrame({"review": texts, "x": 0.0})
    together = model.schema_.encode(X)
    assert np.isfinite(together[:, 1:]).all()
    np.testing.assert_array_equal(together[-1:], model.schema_.encode(X.iloc[-1:]))


def test_the_linear_model_is_ridge_or_logistic_regression():
    X, y = reviews(200)
    every = np.ones(200, bool)
    texts = labelled(X, y, SquaredError())
    dense = (texts.matrix.texts @ texts.matrix.tokens).toarray()
    known = np.ones(dense.shape[1], bool)
    (ours,) = texts.newton_path(every, known, 2.0)
    ridge = Ridge(2.0, fit_intercept=False).fit(dense, y - y.mean())
    np.testing.assert_allclose(dense @ ours[:, 0], ridge.predict(dense), atol=0.01)
    labels = (y > np.median(y)).astype(float)  # even classes, so that the base score is zero
    *_, ours = labelled(X, labels, LogisticLoss()).newton_path(every, known, 2.0)
    logistic = LogisticRegression(C=1 / (2.0 * 0.25), fit_intercept=False).fit(dense, labels)
    np.testing.assert_allclose(dense @ ours[:, 0], logistic.decision_function(dense), atol=0.05)


def test_no_score_in_a_fold_depends_on_its_held_out_targets_or_on_its_own_rows():
    X, y = reviews(200)
    dataset = labelled(X, y, SquaredError()).dataset
    folds = Folds(dataset, dealt_folds(dataset, 5, 5, 0))
    codes = np.arange(200)
    learned = learn_text(dataset, 0, list(X.review), codes, 1)

    def scores(swapped):
        changed = y.copy()
        changed[swapped] = y[swapped[::-1]]  # which keeps the base score
        sample = labelled(X, changed, SquaredError())
        column = TextColumn(sample, dataset.rows, codes, learned.settings, sample.matrix, codes)
        return column.cross_fit(folds, 0, 1)

    before = scores(codes[:0])
    after = scores(folds[0].held)
    np.testing.assert_allclose(after[0], before[0], atol=1e-4)
    for own_before, own_after in zip(before[1:], after[1:], strict=True):
        np.testing.assert_allclose(own_after[:, folds[0].held], own_before[:, folds[0].held], atol=1e-4)
        assert np.abs(own_after - own_before).max() > 0.1


@pytest.mark.parametrize(
    ("alphabet", "length", "space"),
    [
        ("абвгдежзиклмн", 6, " "),
        ("कखगचजतदनािीुे", 6, " "),
        ("กขคงจชดตนบิีู", 5, ""),
        (map(chr, range(0x4E00, 0x4F00)), 2, ""),
    ],
    ids=["Cyrillic", "Devanagari", "Thai", "Chinese"],
)
def test_any_script_is_read(alphabet, length, space):
    words = lexicon(list(alphabet), length)
    fitted = regressor().fit(*reviews(200, 0, words, space))
    assert fitted.score(*reviews(200, 1, words, space)) > 0.85


def test_case_and_unicode_form_do_not_matter():
    assert normalized("CAFE\u0301 Straße") == normalized("café STRASSE")


def test_misspelt_empty_and_missing_texts_are_predicted(model):
    filler = " ".join(WORDS[2:7])
    texts = [f"{GOOD}s {filler}", f"{BAD}s {filler}", "", None, "  ", "qqq"]
    predicted = model.predict(pd.DataFrame({"review": texts, "x": 0.0}))
    assert predicted[0] > 0.3 and predicted[1] < -0.3
    assert np.ptp(predicted[2:5]) < 1e-9 and np.isfinite(predicted).all()
    assert model.predict({"review": texts[0], "x": 0.0}) == pytest.approx(predicted[0])
    assert np.isfinite(model.predict(pd.DataFrame({"review": [np.nan], "x": 0.0}))).all()


def test_the_column_gets_the_credit(model):
    X, _ = reviews(50, 1)
    values = model.explain(X)
    np.testing.assert_allclose(values.sum(axis=1), model.predict(X), atol=1e-6)
    assert np.corrcoef(values[:, 0], X.review.str.contains(GOOD))[0, 1] > 0.95
    assert model.feature_importances_[0] > 0.8


def test_a_saved_or_compact_model_reads_text(model, tmp_path):
    X, y = reviews(200, 1)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(sw.load(tmp_path / "m").predict(X), model.predict(X))
    assert model.compact(reviews(300)[0], n_estimators=30, max_depth=3).score(X, y) > 0.85


def test_the_report_lists_the_strongest_words(model, tmp_path):
    assert set(model.schema_.columns[0].text.strongest[:2]) == {GOOD, BAD}
    sw.write_report(model, *reviews(300), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert GOOD in page and "Strongest words" in page and "This is the training table" in page


def test_onnx_names_the_column_and_a_remedy_that_works(model):
    with pytest.raises(ValueError, match="'review'.*categorical_features"):
        sw.to_onnx(model)
    declared = regressor(categorical_features=["review"]).fit(*reviews(100))
    assert not text_names(declared)
    assert sw.to_onnx(declared).graph.input[0].name == "review"


def test_ids_addresses_and_clean_categories_are_not_text(tmp_path):
    random = np.random.default_rng(0)
    names = lexicon(size=500)
    level = random.integers(100, size=400)
    X = pd.DataFrame(
        {
            "key": [f"{n:016x}" for n in random.integers(2**62, size=400)],
            "mail": [f"{names[at]}.{names[at + 50]}@example.com" for at in range(400)],
            "town": np.array(names)[level],
            "store": [f"store {n}" for n in level],
        }
    )
    fitted = regressor().fit(X, random.normal(size=100)[level] + 0.3 * random.normal(size=400))
    assert not text_names(fitted)
    assert "example" not in saved_text(fitted, tmp_path / "m")
    assert not looks_like_words(list(X.key)) and not looks_like_words(list(X.store))


def test_words_are_found_beside_a_far_stronger_column():
    X, y = reviews(400)
    assert text_names(regressor().fit(X, y + 30 * (X.x > 0))) == ["review"]


@pytest.mark.parametrize("columns", [["review"], ["review", "x"]])
def test_no_term_of_one_record_is_stored(columns, tmp_path):
    X, y = reviews(200)
    X.loc[0, "review"] += " 7secret7"
    X.loc[[1, 2], "review"] += " 8shared8"
    rows = [*range(200), *[0] * 6]
    fitted = regressor().fit(X.iloc[rows][columns], y[rows])
    stored = saved_text(fitted, tmp_path / "m")
    assert "8shared8" in stored and "7se" not in stored and "et7" not in stored


def test_a_text_that_the_model_does_not_use_leaves_no_word(model):
    used = model.schema_.sources == 1
    text = prune_schema(model.schema_, used).columns[0].text
    assert not (text.vocabulary.words or text.vocabulary.grams or text.strongest or text.topics.size)


def test_a_dirty_category_keeps_its_levels_and_reads_new_spellings():
    random = np.random.default_rng(0)
    titles = [f"{rank} {word}" for rank in ("senior", "junior") for word in WORDS]
    level = np.minimum(random.geometric(0.05, 600), 60) - 1 + 60 * random.integers(2, size=600)
    y = (level < 60) + 2.0 * (level == 0) + 0.1 * random.normal(size=600)
    fitted = regressor().fit(pd.DataFrame({"title": np.array(titles)[level]}), y)
    new = pd.DataFrame({"title": [titles[0], "Senior clerk", "junior clerk"]})
    np.testing.assert_allclose(fitted.predict(new), [3, 1, 0], atol=0.45)
    assert titles[0] in fitted.schema_.columns[0].levels


def test_many_classes_are_left_to_the_words():
    random = np.random.default_rng(0)
    y = np.arange(480) % 12
    X = pd.DataFrame({"text": [" ".join([WORDS[k], *random.choice(WORDS[12:], 3)]) for k in y]})
    fitted = sw.StagewiseClassifier(n_jobs=1).fit(X[:240], y[:240])
    assert [member.name for member in fitted.members_] == ["words", "trees on words"]
    assert log_loss(y[240:], fitted.predict_proba(X[240:])) < 0.2
    np.testing.assert_allclose(fitted.explain(X[:5]).sum(axis=1), fitted.predict_raw(X[:5]), atol=1e-6)
    assert fitted.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("case", ["quantiles", "poisson", "targets", "eval_set", "in time", "groups"])
def test_other_losses_and_folds_use_the_words(case):
    X, y = reviews(250)
    new, truth = reviews(200, 1)
    if case == "quantiles":
        predicted = regressor(loss="quantile", quantile=[0.2, 0.5]).fit(X, 1000 * y).predict(new)[:, 1] / 1000
    elif case == "poisson":
        fitted = regressor(loss="poisson", exposure="e").fit(X.assign(e=2.0), 2 * np.exp(y))
        predicted = np.log(fitted.predict(new.assign(e=1.0)))
    elif case == "targets":
        predicted = regressor().fit(X, np.column_stack([X.x, y])).predict(new)[:, 1]
    elif case == "eval_set":
        fitted = regressor().fit(X, y, np.arange(250) % 5, eval_set=reviews(80, 2))
        predicted = fitted.predict(new)
    elif case == "in time":
        predicted = regressor(cv=TimeSeriesSplit(3)).fit(X, y).predict(new)
    else:
        predicted = regressor().fit(X, y, groups=np.arange(250) // 5).predict(new)
    assert r2_score(truth, predicted) > 0.8


def test_threads_do_not_change_the_model(model):
    X, y = reviews(300)
    np.testing.assert_array_equal(sw.StagewiseRegressor(n_jobs=2).fit(X, y).predict(X), model.predict(X))


def test_a_ranker_and_a_survival_model_use_the_words():
    X, y = reviews(300)
    new, truth = reviews(200, 1)
    ranker = sw.StagewiseRanker(n_jobs=1).fit(X, np.digitize(y, [-1, 0, 1]), groups=np.arange(300) // 10)
    assert np.corrcoef(ranker.predict(new), truth)[0, 1] > 0.85
    lives = pd.DataFrame({"time": np.exp(-y), "event": np.arange(300) % 4 > 0})
    assert np.corrcoef(sw.StagewiseSurvival(n_jobs=1).fit(X, lives).predict(new), truth)[0, 1] > 0.8


def test_later_rows_are_judged_by_the_words_of_earlier_ones():
    X, y = reviews(300)
    X["day"] = pd.date_range("2024-01-01", periods=300)
    steady = regressor().fit(X, y).time_scores_
    # The last rows use other words, which no forward fold has learned.
    X.loc[255:, "review"] = reviews(45, 0, WORDS[::-1])[0].review.to_numpy()
    y[255:] = reviews(45)[1]
    shifted = regressor().fit(X, y).time_scores_
    assert steady.column == "day"
    assert steady.later.scores[0].model < 0.4 < 0.5 < shifted.later.scores[0].model  # the RMSE


def test_a_table_larger_than_the_sample_is_read_in_chunks(monkeypatch):
    monkeypatch.setattr("stagewise.features.text.learning._MOST_ROWS", 150)
    monkeypatch.setattr("stagewise.tables.text.terms._CHUNK_TEXTS", 64)
    X, y = reviews(400)
    fitted = regressor().fit(X, y)
    assert fitted.score(*reviews(200, 1)) > 0.85
    assert r2_score(y, fitted.oof_prediction_) > 0.85
