"""The live page: one stream as an engineer on call needs to see it."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.cards import cards
from priorflow.pipeline.monitoring.monitor import Monitor, Status
from priorflow.pipeline.monitoring.page import Card, Page
from priorflow.pipeline.monitoring.periods import sections
from priorflow.pipeline.monitoring.stream_views import StreamView
from priorflow.pipeline.monitoring.watchlist import Concern, concern
from priorflow.pipeline.monitoring.wording import count, moment, natural

SILENT_SECONDS = 6  # the worker asks Kafka every 3
MAX_LISTED = 1_000
FIRST_CHOSEN, MAX_CHOSEN = 12, 48  # classes
_MARKS = dict(zip(Concern, ("", " (drifted)", " (scores changed)", " (retrain)"), strict=True))


class Request(NamedTuple):
    stream: str = ""  # with none, the one that most needs a look
    find: str = ""  # part of the names to list
    classes: list[str] | None = None  # to draw; with None, the largest


class LivePage(Page):
    """static/live.js draws what this adds."""

    state: str = ""
    trouble: str = ""
    totals: str = ""
    stream: str | None = None
    streams: list[tuple[str, str]] = []  # noqa: RUF012  # the name, and how it is listed
    found: str = ""
    classes: list[tuple[str, bool]] = []  # noqa: RUF012  # the name, and whether it is drawn


def live_page(monitor: Monitor, request: Request) -> LivePage:
    status, concerns = monitor.status(), monitor.concerns()
    reports = {watched.report.stream: watched.report for watched in status.watched}
    page = _worker_page(status)
    _list_streams(page, concerns, request.find)
    stream = request.stream or max(reports, key=lambda name: (concern(reports[name]), reports[name].events), default="")
    if not stream:
        page.cards = [Card("Streams", "None yet", "No event has reached this worker.")]
        return page
    page.title, page.stream = f"priorflow: {stream}", stream
    if stream not in concerns:
        page.cards = [Card("Stream", "Not here", "It has had no events, or is on another worker.")]
    elif view := monitor.views.get(stream):
        _show(page, view, request.classes)
    else:
        page.cards = [Card("Stream", "Waiting", "The worker has yet to read its history.")]
    return page


def _worker_page(status: Status) -> LivePage:
    totals = f"{count(status.events, 'event')} answered since the worker started · {status.lag:,} waiting · "
    page = LivePage("priorflow", state="Ready", totals=totals + count(status.dead_letters, "dead letter"))
    if status.silence is not None and status.silence > SILENT_SECONDS:
        page.state = "Kafka is not answering"
        page.trouble = (
            f"The worker has had no answer from Kafka for {status.silence:.0f} s, and will carry on by itself. "
            "If the brokers are up and in reach, it is stuck or overloaded: read its log."
        )
    elif not status.ready:
        page.state = "Starting" if status.silence is None else "Waiting for partitions, or recovering them"
    return page


def _list_streams(page: LivePage, concerns: Mapping[str, Concern], find: str) -> None:
    names = [name for name in _in_order(tuple(concerns)) if find.casefold() in name.casefold()]
    page.streams = [(name, name + _MARKS[concerns[name]]) for name in names[:MAX_LISTED]]
    page.found = count(len(concerns), "stream")
    if len(page.streams) < len(concerns):
        page.found = f"{len(page.streams):,} of {page.found}"


@functools.lru_cache(maxsize=1)
def _in_order(names: tuple[str, ...]) -> list[str]:
    return sorted(names, key=natural)


def _show(page: LivePage, view: StreamView, chosen: list[str] | None) -> None:
    report = view.report
    page.subtitle, page.cards = _about(report), cards(view)
    if not report.prior:
        return
    classes = sorted(set(report.prior).union(*(period.shares for period in view.periods)), key=natural)
    if chosen is None:
        chosen = sorted(classes, key=lambda name: -report.prior.get(name, 0.0))[:FIRST_CHOSEN]
    drawn = [name for name in classes if name in chosen][:MAX_CHOSEN]
    page.classes = [(name, name in drawn) for name in classes]
    page.sections = sections(view, classes, drawn)


def _about(report: StreamReport) -> str:
    facts = [f"Model {report.model}" if report.model else "No model"]
    if report.learner:
        trained = "" if report.trained_at is None else f", last trained {moment(report.trained_at)}"
        facts.append(f"daily learner {report.learner}{trained}")
    latest = "" if report.time is None else f", the latest at {moment(report.time)}"
    return " · ".join([*facts, count(report.events, "event") + latest, count(report.change_points, "change point")])
