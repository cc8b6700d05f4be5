"""Would this help me? The answer in plain words, claiming no more than the evidence allows."""

import math

from priorflow.pipeline.evaluation.blocks import FEWEST_ROWS, Gain
from priorflow.pipeline.evaluation.scoreboard import Outcomes, Scoreboard, points
from priorflow.pipeline.monitoring.page import Card

NEGLIGIBLE = 0.001  # a tenth of a point
WELL_PAST_NOISE = 1.5  # times a 95% margin: three standard errors
PAST_CHANCE = 2  # standard errors
PERHAPS = "Perhaps"
ALONE, CALIBRATED, TRACKED, LABELLED = range(4)  # the board's rows


def verdict(board: Scoreboard) -> list[Card]:
    """Of a file: one card for tracking, and one for late labels if they were tried."""
    card = compare("Would it help, without labels?", board, TRACKED, ALONE)
    if board.blocks.rows < FEWEST_ROWS:
        return [card]
    tracking = board.blocks.gain(TRACKED, CALIBRATED)
    card.detail += f" Calibration gives {points(board.blocks.gain(CALIBRATED, ALONE))} and tracking {points(tracking)}."
    if card.tone == "good" and _tone(tracking) == "bad":
        card.answer, card.tone = "Calibration helps, but tracking does harm", "warn"
    elif card.tone == "good" and _tone(tracking) != "good":
        card.answer = "Yes, but not clearly by tracking"
    return [card, _late_labels(board)] if len(board.methods) > LABELLED else [card]


def compare(question: str, board: Scoreboard, method: int, over: int) -> Card:
    """A gain counts only if it leaves the method better than giving one answer to everything."""
    if board.blocks.rows < FEWEST_ROWS:
        detail = f"Only {board.blocks.rows} rows were scored, and it takes {FEWEST_ROWS} to tell a gain from noise."
        return Card(question, "Too few rows to say", detail, "warn")
    card = judge(question, board.blocks.gain(method, over), board.measure)
    if _is_hopeful(card) and not _beats_a_constant(board, board.totals[method]):
        card.answer, card.tone = "No better than a constant answer", "warn"
    return card


def judge(question: str, gain: Gain, measure: str) -> Card:
    change, size = f"{points(gain)} points of {measure}", abs(gain.value)
    if size < NEGLIGIBLE and gain.noise < NEGLIGIBLE:
        return Card(question, "It makes no difference", f"{change}.")
    if size <= min(gain.margin, WELL_PAST_NOISE * gain.noise):
        return Card(question, "No clear effect", f"{change}, which could be noise.")
    # A loss that really happened is reason enough to hold back, but a gain must look like recurring.
    if size <= gain.margin:
        detail = f"{change}: more than noise, but from too few episodes to say what other data would give."
        if gain.value > 0:
            return Card(question, PERHAPS, detail, "warn")
        return Card(question, "No, it did harm here", detail, "bad")
    if gain.value < 0:
        return Card(question, "No, it does harm", f"{change}.", "bad")
    if size <= WELL_PAST_NOISE * gain.noise:  # the interval is too narrow where only a few rows differ
        return Card(question, PERHAPS, f"{change}, which is only just more than noise.", "warn")
    return Card(question, "Yes", f"{change}.", "good")


def doubt_the_scores(cards: list[Card], standard_errors: float) -> None:
    """Calibration turns useless scores into the commonest class, which looks like a large gain."""
    if standard_errors < -PAST_CHANCE:
        detail = (
            "The scores are worse than chance; check that --classes names them in their order. "
            "One probability is that of the second name."
        )
        warning = Card("Do the scores point to the labels?", "No", detail, "bad")
    elif standard_errors < PAST_CHANCE:
        detail = "The scores are not clearly better than chance; check the columns, or improve the classifier."
        warning = Card("Do the scores point to the labels?", "Not clearly", detail, "warn")
    else:
        return
    for card in cards:
        if card.tone in ("good", "warn"):
            card.answer, card.tone = "Cannot tell from these scores", "warn"
    cards.insert(0, warning)


def admit_left_out(cards: list[Card], question: str, detail: str) -> None:
    """Rows that were left out may be just those on which a method fails."""
    for card in cards:
        if card.tone == "good":
            card.answer, card.tone = f"On the usable rows only, {card.answer.lower()}", "warn"
    cards.insert(0, Card(question, "No", detail, "warn"))


def constant_answer(board: Scoreboard) -> list[Card]:
    """A warning, if no method clearly beats one."""
    if board.blocks.rows < FEWEST_ROWS or any(_beats_a_constant(board, total) for total in board.totals):
        return []
    name, score = _best_constant(board)
    if board.by_f1:
        result, remedy = f"has an F1 of {score:.3f}", "Improve the classifier."
    else:
        result = f"is right {score:.2%} of the time"
        remedy = "If a rarer class matters, try --objective f1 --positive CLASS; if not, improve the classifier."
    detail = f"Always answering '{name}' {result}, and no method does clearly better. {remedy}"
    return [Card("Does it beat a constant answer?", "No", detail, "warn")]


def _late_labels(board: Scoreboard) -> Card:
    card = compare("Would late labels add to that?", board, LABELLED, TRACKED)
    overall = board.blocks.gain(LABELLED, ALONE)
    card.detail += f" That is over tracking without labels; over the classifier alone it is {points(overall)}."
    if card.tone == "good" and _tone(overall) != "good":
        card.answer, card.tone = "Not clearly beyond the classifier alone", "warn"
    return card


def _tone(gain: Gain) -> str:
    return judge("", gain, "").tone


def _is_hopeful(card: Card) -> bool:
    return card.tone == "good" or card.answer == PERHAPS


def _best_constant(board: Scoreboard) -> tuple[str, float]:
    actual, rows = board.totals[0].actual, board.blocks.rows
    if board.by_f1 and board.positive:
        return board.positive, 2 * actual[board.positive] / (actual[board.positive] + rows)
    name, count = actual.most_common(1)[0]
    return name, count / rows


def _beats_a_constant(board: Scoreboard, total: Outcomes) -> bool:
    """For accuracy this is McNemar's test, on the rows where just one of the two is right."""
    name, score = _best_constant(board)
    if board.by_f1:
        return total.f1(name) > score + NEGLIGIBLE
    wins, losses = total.hits.total() - total.hits[name], total.actual[name] - total.hits[name]
    return wins - losses > PAST_CHANCE * math.sqrt(wins + losses)
