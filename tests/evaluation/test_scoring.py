from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from priorflow.pipeline.evaluation.blocks import Blocks
from priorflow.pipeline.evaluation.rows import LateLabels
from priorflow.pipeline.evaluation.scoreboard import Scoreboard
from priorflow.pipeline.evaluation.terminal import print_table
from priorflow.pipeline.evaluation.verdict import constant_answer, judge, verdict
from tests.made_up import rows_of


def blocks_of(right):
    blocks = Blocks(right.shape[1])
    blocks.add(np.stack([right, np.ones(right.shape)], axis=2))
    return blocks


@pytest.mark.parametrize("positive", [None, "b"])
def test_scores_agree_with_scikit_learn_in_any_batches(positive):
    random = np.random.default_rng(0)
    truth, first, second = random.choice(list("abc"), (3, 5_000), p=[0.6, 0.3, 0.1]).tolist()
    days = np.arange(5_000) // 1_000
    whole, pieces = (Scoreboard(["x", "y"], positive, by_f1=bool(positive)) for _ in range(2))
    whole.add(truth, [first, second], days)
    for start in range(0, 5_000, 37):
        part = slice(start, start + 37)
        pieces.add(truth[part], [first[part], second[part]], days[part])

    def f1(chosen, part=slice(None)):
        return f1_score(truth[part], chosen[part], labels=positive and [positive], average="macro")

    assert pieces.table("") == whole.table("")
    assert pieces.totals[1].accuracy == pytest.approx(accuracy_score(truth, second))
    assert pieces.totals[1].f1(positive) == pytest.approx(f1(second))
    assert pieces.mean_daily_f1(0) == pytest.approx(
        np.mean([f1(first, slice(n, n + 1000)) for n in range(0, 5000, 1000)])
    )
    gain = f1(second) - f1(first) if positive else accuracy_score(truth, second) - accuracy_score(truth, first)
    assert pieces.blocks.gain(1, 0).value == pytest.approx(gain)


@pytest.mark.parametrize("run_length", [1, 200])
def test_equal_methods_are_seldom_told_apart_however_alike_neighbours_are(run_length):
    random, claims = np.random.default_rng(run_length), 0
    for _ in range(1_000):
        runs = np.cumsum(random.random(10_000) < 1 / run_length)
        gain = blocks_of((random.random((runs[-1] + 1, 2)) < 0.8)[runs]).gain(1, 0)
        claims += abs(gain.value) > gain.margin
    assert claims < 80  # nominally 50; with long runs, an interval over single rows would claim most


def test_a_real_gain_is_found():
    gain = blocks_of(np.random.default_rng(0).random((20_000, 2)) < [0.8, 0.83]).gain(1, 0)
    assert abs(gain.value - 0.03) < gain.margin < 0.015


@pytest.mark.parametrize(
    ("accuracies", "rows", "answers"),
    [
        ((0.7, 0.7, 0.8, 0.85), 5_000, ["Yes", "Yes"]),
        ((0.7, 0.7, 0.85, 0.8), 5_000, ["Yes", "No, it does harm"]),  # though still better than the classifier alone
        ((0.7, 0.8, 0.8, 0.8), 5_000, ["Yes, but not clearly by tracking", "It makes no difference"]),
        ((0.7, 0.85, 0.8), 5_000, ["Calibration helps, but tracking does harm"]),
        ((0.8, 0.8, 0.7, 0.8), 5_000, ["No, it does harm", "Not clearly beyond the classifier alone"]),
        ((0.8, 0.8, 0.805), 300, ["No clear effect"]),
        ((0.3, 0.3, 0.4), 5_000, ["No better than a constant answer", "No"]),
        ((0.3, 0.3, 0.505), 5_000, ["No better than a constant answer", "No"]),
        ((0.5, 0.5, 1.0), 50, ["Too few rows to say"]),
    ],
)
def test_verdict(accuracies, rows, answers):
    luck, truth = np.random.default_rng(1).random(rows), np.arange(rows) % 2
    board = Scoreboard(list(map(str, range(len(accuracies)))))
    board.add(truth.astype(str).tolist(), [(truth ^ (luck > share)).astype(str).tolist() for share in accuracies])
    assert [card.answer for card in verdict(board) + constant_answer(board)] == answers


def test_one_episode_is_neither_dismissed_as_noise_nor_promised_again():
    right = np.ones((10_000, 2))
    right[3_000:4_500, 1] = 0
    blocks = blocks_of(right)
    assert judge("", blocks.gain(1, 0), "accuracy").answer == "No, it did harm here"
    assert judge("", blocks.gain(0, 1), "accuracy").answer == "Perhaps"


def test_five_lucky_rows_are_no_proof():
    right = np.ones((100, 2))
    right[::20, 0] = 0
    gain = blocks_of(right).gain(1, 0)
    assert gain.value > gain.margin and judge("", gain, "accuracy").answer == "Perhaps"


def test_a_late_label_comes_exactly_its_delay_after_its_event():
    def mix(late, rows):
        mixed = late.mix(rows, replace(rows.events, rows=np.arange(len(rows))))
        return list(zip(mixed.ids, mixed.labels.tolist(), strict=True))

    rows = rows_of([{"id": number, "text": ""} for number in range(1_000)], ['a"', None] * 500)
    late = LateLabels(0.5, 30, seed=0)
    mixed = [message for start in range(0, 1_000, 7) for message in mix(late, rows.cut(start, start + 7))]
    assert mixed == mix(LateLabels(0.5, 30, seed=0), rows)
    labels = 0
    for id, label in mixed:
        if label is None:
            latest = id
        else:
            assert (id % 2, id, label) == (0, latest - 30, 'a"')
            labels += 1
    assert 200 < labels < 290


def test_only_answered_rows_of_known_truth_are_scored_and_names_stay_text(capsys):
    name = "[red]\x1b"
    board = Scoreboard(["unadjusted", "adjusted"], positive=name)
    board.add([], [[], []])
    board.add([name, name, None, name], [["b", "b", "b", None], [name, name, name, None]])
    assert [total.accuracy for total in board.totals] == [0, 1]
    assert (board.blocks.rows, board.unanswered) == (2, 1)
    print_table(board.table("title"))
    assert r"F1 of [red]\x1b" in capsys.readouterr().out
