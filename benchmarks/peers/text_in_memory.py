"""Prints how many texts a second scikit-learn or River classifies in memory, after training on the labelled ones."""

import json
import sys
import time
from pathlib import Path


def scikit_learn(examples):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression())
    return model.fit([row["text"] for row in examples], [row["label"] for row in examples]).predict_proba


def river(examples):
    from river import feature_extraction, linear_model

    model = feature_extraction.TFIDF() | linear_model.LogisticRegression()
    for row in examples:
        model.learn_one(row["text"], row["label"] == examples[0]["label"])
    return lambda texts: [model.predict_proba_one(text) for text in texts]


if __name__ == "__main__":
    library, path = sys.argv[1:]
    rows = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    predict = {"scikit-learn": scikit_learn, "river": river}[library]([row for row in rows if "label" in row])
    texts = [row["text"] for row in rows if "label" not in row]
    start = time.perf_counter()
    predict(texts)
    print(len(texts) / (time.perf_counter() - start))
