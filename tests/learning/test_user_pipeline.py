import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.base
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.classifiers.interface import classifier_from_bytes, load_sklearn
from tests.learning.made_up_stories import day_of_stories, predict

RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(size=(200, 40))
LABELS = NUMBERS[:, :3].argmax(axis=1)


@pytest.fixture
def saved(tmp_path):
    def save(estimator):
        skops.io.dump(estimator, tmp_path / "pipeline.skops")
        return tmp_path / "pipeline.skops"

    return save


def served(path, trusted=()):
    return classifier_from_bytes(load_sklearn(path, trusted).to_bytes())


def test_arrays_score_the_same_in_any_batch(saved):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(NUMBERS, LABELS)
    classifier, inputs = served(saved(pipeline)), NUMBERS.tolist()
    assert classifier.classes == ("0", "1", "2")
    assert classifier.scores(inputs) == pytest.approx(pipeline.predict_proba(NUMBERS))
    assert np.array_equal(np.vstack([classifier.scores([input]) for input in inputs]), classifier.scores(inputs))


def test_an_array_takes_named_features_in_the_holdouts_order(saved):
    estimator = LogisticRegression().fit(NUMBERS[:, :2], LABELS)
    classifier = classifier_from_bytes(load_sklearn(saved(estimator), example={"b": 0.0, "a": 0.0}).to_bytes())
    assert classifier.scores([{"a": 1.0, "extra": 5.0, "b": 2.0}]) == pytest.approx(estimator.predict_proba([[2, 1]]))


def test_text_with_a_classifier_that_has_only_margins(saved):
    texts, labels = day_of_stories(np.random.default_rng(0), 200)
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts[:100], labels[:100])
    assert predict(served(saved(pipeline)), texts) == pipeline.predict(texts).tolist()


def test_dicts(saved):
    inputs = [{"x": row[0], "sign": "+-"[int(row[1] < 0)]} for row in NUMBERS.tolist()]
    pipeline = make_pipeline(DictVectorizer(), LogisticRegression()).fit(inputs, LABELS)
    assert served(saved(pipeline)).scores(inputs) == pytest.approx(pipeline.predict_proba(inputs))


def test_named_columns_in_any_order_with_empty_cells(saved):
    frame = pd.DataFrame({"x": NUMBERS[:, 0], "job": RANDOM.choice(["a", "b"], 200), "floor": LABELS})
    frame.loc[0, ["x", "job"]] = np.nan
    columns = make_column_transformer((SimpleImputer(), ["x"]), (OneHotEncoder(), ["job", "floor"]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(frame, LABELS)
    inputs = [{"floor": float(floor), "extra": 1.0, "job": job, "x": x} for x, job, floor in frame.to_numpy().tolist()]
    inputs[0] = {"floor": inputs[0]["floor"], "x": None}
    classifier, expected = served(saved(pipeline)), pipeline.predict_proba(frame)
    assert classifier.scores(inputs) == pytest.approx(expected)
    assert classifier.scores(inputs[:1]) == pytest.approx(expected[:1])
    with pytest.raises(PriorflowError, match="unknown categories"):
        classifier.scores([inputs[1] | {"job": "c"}])
    with pytest.raises(PriorflowError, match="none of the pipeline's features"):
        classifier.check({"X": 1.0})
    with pytest.raises(PriorflowError, match="has 2 features, but the pipeline takes 3"):
        classifier.check([1.0, 2.0])


def test_trees_need_trusting_once(saved):
    forest = RandomForestClassifier(5, n_jobs=2, random_state=0).fit(NUMBERS, LABELS)
    with pytest.raises(PriorflowError, match=r"add: --trust sklearn\.tree\._tree\.Tree"):
        load_sklearn(saved(forest))
    classifier = served(saved(forest), ["sklearn.tree._tree.Tree"])
    assert classifier.scores(NUMBERS.tolist()) == pytest.approx(forest.predict_proba(NUMBERS))


def test_a_model_file_cannot_vouch_for_its_own_code(saved):
    pipeline = make_pipeline(FunctionTransformer(abs), LogisticRegression()).fit(NUMBERS, LABELS)
    pipeline[0].func = sklearn.utils.check_array
    name = "sklearn.utils.validation.check_array"
    data = load_sklearn(saved(pipeline), [name]).to_bytes()
    with pytest.raises(PriorflowError, match=f"--trust {name}"):
        classifier_from_bytes(data)
    assert classifier_from_bytes(data, [name]).classes == ("0", "1", "2")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([]), "Pickle and joblib files"),
        (b"PK broken", "cannot be opened"),
        (skops.io.dumps(LogisticRegression()), "not a fitted classifier"),
        (skops.io.dumps(LinearRegression().fit(NUMBERS, LABELS)), "not a fitted classifier"),
    ],
    ids=["pickle", "broken", "unfitted", "regressor"],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(PriorflowError, match=cause):
        load_sklearn(tmp_path / "file")


def test_another_release_of_scikit_learn_is_named(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.5.0")
        path = saved(LogisticRegression().fit(NUMBERS, LABELS))
    with pytest.raises(PriorflowError, match=r"scikit-learn==1\.5\.0"):
        load_sklearn(path)


def test_categories_made_of_digits_are_found_when_they_come_as_numbers(saved):
    frame = pd.DataFrame({"zip": np.array(["01234", "98765", "none"])[LABELS], "size": NUMBERS[:, 5]})
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    pipeline = make_pipeline(make_column_transformer((encoder, ["zip"]), remainder="passthrough"), LogisticRegression())
    served = load_sklearn(saved(pipeline.fit(frame, LABELS)))
    scores = served.scores([{"zip": code, "size": 0.0} for code in (1234.0, "98765", "none")])
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]
    assert scores.max(axis=1).min() > 0.9
