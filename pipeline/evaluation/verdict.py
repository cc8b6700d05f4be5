"""Would this help me? The answer in plain words, claiming no more than the intervals allow."""

from priorflow.pipeline.evaluation.blocks import FEWEST_ROWS, Gain
from priorflow.pipeline.evaluation.scoreboard import Scoreboard, points
from priorflow.pipeline.monitoring.page import Card

NEGLIGIBLE = 0.001  # a tenth of a point
WELL_PAST_NOISE = 1.5  # times a 95% margin: three standard errors
ALONE, CALIBRATED, TRACKED, LABELLED = range(4)  # the board's rows


def verdict(board: Scoreboard) -> list[Card]:
    question = "Would it help, without labels?"
    if board.blocks.rows < FEWEST_ROWS:
        detail = f"Only {board.blocks.rows} rows were scored, and it takes {FEWEST_ROWS} to tell a gain from noise."
        return [Card(question, "Too few rows to say", detail, "warn")]
    gain, tracking = board.blocks.gain(TRACKED, ALONE), board.blocks.gain(TRACKED, CALIBRATED)
    card = judge(question, gain, board.measure)
    card.detail += f" Calibration gives {points(board.blocks.gain(CALIBRATED, ALONE))} and tracking {points(tracking)}."
    if _is_gain(gain) and not _is_gain(tracking):
        card.answer = "Yes, but not clearly by tracking"
    cards = [card]
    if len(board.methods) > LABELLED:
        cards.append(judge("And with late labels?", board.blocks.gain(LABELLED, ALONE), board.measure))
    commonest, count = board.totals[ALONE].actual.most_common(1)[0]
    if not board.by_f1 and count >= max(total.hits.total() for total in board.totals):
        detail = (
            f"Always answering '{commonest}' is right {count / board.blocks.rows:.2%} of the time, and no method does "
            "better. If a rarer class matters, try --objective f1 --positive CLASS; if not, improve the classifier."
        )
        cards.append(Card("Does it beat a constant answer?", "No", detail, "warn"))
    return cards


def judge(question: str, gain: Gain, measure: str) -> Card:
    change = f"{points(gain)} points of {measure}"
    if abs(gain.value) < NEGLIGIBLE and gain.noise < NEGLIGIBLE:
        return Card(question, "It makes no difference", f"{change}.")
    if abs(gain.value) <= min(gain.margin, WELL_PAST_NOISE * gain.noise):
        return Card(question, "No clear effect", f"{change}, which could be noise.")
    # A loss that really happened is reason enough to hold back, but a gain must look like recurring.
    if abs(gain.value) <= gain.margin:
        detail = f"{change}: more than noise, but from too few episodes to say what other data would give."
        if gain.value > 0:
            return Card(question, "Perhaps", detail, "warn")
        return Card(question, "No, it did harm here", detail, "bad")
    if gain.value > 0:
        return Card(question, "Yes", f"{change}.", "good")
    return Card(question, "No, it does harm", f"{change}.", "bad")


def _is_gain(gain: Gain) -> bool:
    return gain.value > max(gain.margin, NEGLIGIBLE)
