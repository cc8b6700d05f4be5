"""What the live page concludes."""

import json

import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.summary import Interval
from priorflow.pipeline.monitoring.cards import cards
from priorflow.pipeline.monitoring.live import Request, live_page
from priorflow.pipeline.monitoring.stream_views import StreamView
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.summaries.describing import SCORES_CHANGED
from priorflow.pipeline.summaries.summariser import Summariser
from tests.made_up import stories
from tests.monitoring.reports import report, summary, traffic
from tests.support import wait_until


def answers(period, **changes):
    view = StreamView(report(summary=period, **changes), [period], {}, {})
    return [card.answer for card in cards(view)]


def drawn(monitor):
    return wait_until(lambda: (page := live_page(monitor, Request())).sections and page)


def test_the_four_answers():
    assert answers(summary()) == ["car 75%, truck 25%", "90%", "Yes, +10.0 points", "No sign of it"]
    assert answers(summary(labels=0, gain=None))[2:] == ["Cannot tell", "Cannot tell"]
    assert answers(None, prior={}, notice="waiting") == ["None yet"]


@pytest.mark.parametrize(
    ("gain", "answer"),
    [(Interval(0.02, -0.01, 0.05), "No clear effect"), (Interval(-0.1, -0.2, -0.01), "No, -10.0 points")],
)
def test_benefit_is_the_summarys_gain_and_not_the_tally(gain, answer):
    assert answers(summary(gain=gain), labels=400, adjusted_correct=400, unadjusted_correct=200)[2] == answer


def test_retraining():
    assert answers(summary(), trust=0.0)[3] == "No sign of it"
    assert answers(summary(retrain=True, why="It fell."))[3] == "Yes"
    assert answers(summary(notice=SCORES_CHANGED), notice=SCORES_CHANGED)[3] == "Label some events"
    assert answers(summary(), trained_at=0.0)[3] == "Send labels"


def test_it_opens_on_the_stream_in_most_trouble(monitor):
    assert live_page(monitor, Request()).cards[0].answer == "None yet"
    monitor.observe(0, [report(stream="busy", events=10**6), report(stream="lost", summary=summary(retrain=True))])
    assert live_page(monitor, Request()).stream == "lost"
    assert live_page(monitor, Request("elsewhere")).cards[0].answer == "Not here"


def test_a_daily_stream_names_its_learner_and_dates_each_day(monitor, loop):
    loop.feed(stories(4), Engine(Setup(Settings(labels_per_day=20))))
    page = drawn(monitor)
    assert f"Model {loop.engine.reports()[0].model} · daily learner adaptive" in page.subtitle
    (table,) = page.sections[-1].tables
    days = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    assert len({day["day (UTC)"] for day in days}) == len({day["last model"] for day in days}) == 4
    assert (days[1]["events"], days[1]["labels"]) == ("20", "20")
    assert days[1]["F1"] == f"{loop.engine.reports()[0].daily_f1:.2f}"


def test_the_axis_is_event_time_whatever_a_stray_date_says(monitor, loop):
    engine, messages = traffic(events=1_000)
    stray = json.loads(messages[0]) | {"time": 4e9}
    loop.feed([*messages[:500], stray, *messages[500:]], engine)
    times = drawn(monitor).sections[1].charts[0].lines[0].x
    assert times == [times[0] + 3_600 * hour for hour in range(12)]


def test_history_is_described_only_for_a_reader_and_once(monitor, loop, monkeypatch):
    counts, recent = [], Summariser.recent
    monkeypatch.setattr(Summariser, "recent", lambda self, count: counts.append(count) or recent(self, count))
    engine, messages = traffic(events=500, streams=5)
    loop.feed(messages, engine)
    assert max(counts) == 2
    assert drawn(monitor) == drawn(monitor)
    assert sum(count > 2 for count in counts) == 1


def test_the_state_names_its_cause(monitor, clock):
    def state():
        return live_page(monitor, Request()).state

    assert state() == "Starting"
    monitor.beat()
    assert state().startswith("Waiting for partitions")
    monitor.set_ready(True)
    assert state() == "Ready"
    clock.now += 7
    assert state() == "Kafka is not answering"
