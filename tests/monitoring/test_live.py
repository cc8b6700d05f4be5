"""What the live page concludes."""

import pytest

from priorflow.pipeline.monitoring.live import live_page
from tests.monitoring.reports import report


def answers(monitor, stream=""):
    return [card.answer for card in live_page(monitor, stream).cards]


def test_the_four_answers(monitor):
    monitor.observe(0, [report()])
    assert answers(monitor) == ["car: 75%", "70% to 80%", "Unknown", "No sign of it"]


@pytest.mark.parametrize(
    ("adjusted", "answer"), [(360, "Yes, +10.0 points"), (325, "No clear effect"), (280, "No, -10.0 points")]
)
def test_benefit_allows_for_noise(monitor, adjusted, answer):
    monitor.observe(0, [report(labels=400, adjusted_correct=adjusted, unadjusted_correct=320)])
    assert answers(monitor)[2] == answer


def test_benefit_is_judged_on_recent_labels(monitor):
    monitor.observe(0, [report(labels=10_000, adjusted_correct=9_000, unadjusted_correct=7_000)])
    monitor.observe(0, [report(labels=11_000, adjusted_correct=9_700, unadjusted_correct=7_800)])
    assert answers(monitor)[2] == "No, -10.0 points"


@pytest.mark.parametrize(
    ("changes", "answer"),
    [({"trust": 0.2}, "Yes"), ({"trained_at": 0.0}, "Send labels"), ({"low": {}, "high": {}}, "Unknown")],
)
def test_retraining(monitor, changes, answer):
    monitor.observe(0, [report(**changes)])
    assert answers(monitor)[3] == answer


def test_a_dip_in_trust_is_not_yet_a_reason_to_retrain(monitor):
    for trust in [1.0] * 30 + [0.2]:
        monitor.observe(0, [report(trust=trust)])
    assert answers(monitor)[3] == "If this lasts"


def test_it_opens_on_the_stream_in_most_trouble(monitor):
    assert answers(monitor) == ["None yet"]
    monitor.observe(0, [report(stream="busy", events=10**6), report(stream="lost", trust=0.1)])
    assert live_page(monitor, "").stream == "lost"
    assert live_page(monitor, "busy").stream == "busy"
    assert answers(monitor, "elsewhere") == ["Not here"]


def test_a_class_has_no_line_before_it_exists(monitor):
    three = {"bus": 0.5, "car": 0.25, "truck": 0.25}
    monitor.observe(0, [report(prior={}, low={}, high={}, training_prior={}, notice="waiting")])
    assert answers(monitor) == ["None yet"]
    monitor.observe(0, [report()])
    monitor.observe(0, [report(prior=three, low=three, high=three, training_prior=three)])
    lines = {line.name: str(line.y) for line in live_page(monitor, "").sections[1].charts[0].lines}
    assert (lines["bus"], lines["car"]) == ("[nan, nan, 0.5]", "[nan, 0.75, 0.25]")


def test_a_stray_date_does_not_bend_the_axis(monitor):
    for time in (1e9, 4e9, 1e9 + 2):
        monitor.observe(0, [report(time=time)])
    times = live_page(monitor, "").sections[1].charts[0].lines[0].x
    assert times[-1] - times[0] < 600
