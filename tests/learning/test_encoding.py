import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from priorflow.pipeline.learning.encoders.features import FeatureEncoder
from priorflow.pipeline.learning.encoders.text import TextEncoder
from priorflow.pipeline.learning.encoders.tokens import LONGEST_TEXT, find_terms


def hashes(text, rich=True):
    return find_terms([text], rich).hashes.tolist()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text("abAB 1,.\n", max_size=60), max_size=6))
def test_the_papers_words_are_lower_case_runs_of_letters(texts):
    terms = find_terms(texts, rich=False)
    for text, start, end in zip(texts, terms.starts, terms.starts[1:], strict=False):
        words = Counter(re.findall("[a-z]+", text.lower()))
        assert terms.hashes[start:end].tolist() == [hashes(word)[0] for word in words]
        assert terms.counts[start:end].tolist() == list(words.values())


def test_hashes_are_fnv_1a_for_good():
    assert hashes("a foobar") == [0xE40C292C, 0xBF9CF968]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café", "cafe\u0301"),
        ("STRASSE", "straße"),
        ("ΟΔΟΣ", "οδος"),
        ("\uff2f\uff29\uff2c", "oil"),
        ("oil\u00a0up", "oil up"),
    ],
)
def test_spellings_of_one_word_agree(one, other):
    assert hashes(one) == hashes(other)


def test_combining_marks_stay_inside_their_word():
    assert len(hashes("हिन्दी समाचार")) == 2


@pytest.mark.parametrize(("word", "text"), [("原油", "今日の原油価格"), ("น้ำมัน", "ราคาน้ำมันดิบ"), ("유가", "국제유가가")])
def test_a_word_is_found_in_text_without_spaces(word, text):
    assert len(hashes(word)) > len(set(word))  # pairs of characters count too
    assert set(hashes(word)) < set(hashes(text))


def test_only_the_start_of_a_long_text_is_read():
    assert hashes("oil " * (LONGEST_TEXT // 4) + "corn") == hashes("oil")


def test_many_texts_are_cut_as_each_is_alone():
    texts = [f"story {number} é" * (number % 3) for number in range(700)]
    terms = find_terms(texts, rich=True)
    assert [part.tolist() for part in np.split(terms.hashes, terms.starts[1:-1])] == list(map(hashes, texts))


def test_tf_idf_follows_its_formula():
    encoder, rows = TextEncoder.fit(["oil oil up", "up"], binary=False, most=10)
    oil, up = (1 + np.log(2)) * (1 + np.log(3 / 2)) * 2, 1 + np.exp(-2 / 20)
    assert rows.data[:2] == pytest.approx(np.array([oil, up]) / np.hypot(oil, up))
    assert encoder.encode(["unknown"]).toarray().tolist() == [[0, 0]]


def test_one_wild_number_does_not_flatten_its_feature():
    _, rows = FeatureEncoder.fit([[float(number)] for number in range(99)] + [[1e308]], most=10)
    assert rows.toarray()[[0, 98, 99], 0] == pytest.approx([-1.7, 1.7, 10], abs=0.05)


def test_spellings_of_one_cell_agree():
    encoder, _ = FeatureEncoder.fit([{"n": 1.0, "b": True, "c": "Red"}, {"n": 3.0, "b": False, "c": "blue"}], most=10)
    full = [{"n": 3.0, "b": True, "c": "red"}, {"c": " RED", "b": "TRUE", "n": "3"}]
    assert np.ptp(encoder.encode(full).toarray(), axis=0).max() == 0
    empty = [{"n": None, "c": None}, {"n": "", "c": "green", "extra": 1.0}, {"n": "NaN"}]
    assert np.ptp(encoder.encode(empty).toarray(), axis=0).max() == 0
