"""The live page: one stream as an engineer on call needs to see it."""

import bisect
import math
from collections.abc import Sequence
from statistics import fmean

from priorflow.pipeline.engine.streams.stream import RETRAIN_BELOW_TRUST
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.monitoring.charts import (
    GREY,
    MAX_CLASSES_TOGETHER,
    NO_TRUST,
    Axis,
    axis_of,
    mix_chart,
    prior_section,
    trust_chart,
)
from priorflow.pipeline.monitoring.history import Point
from priorflow.pipeline.monitoring.metrics import model_age
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.monitoring.page import Card, Chart, Line, Page, Section, Tone
from priorflow.pipeline.monitoring.watchlist import DRIFT_DISTANCE, concern, distance

RECENT_LABELS = 1_000
RECENT_POINTS = 20
FEWEST_LABELS = 30
STALE_DAYS = 3  # as in the rule PriorflowModelStale
_CONCERNS = ("", " (drifted)", " (retrain)")


def live_page(monitor: Monitor, stream: str) -> Page:
    """The named stream, or with no name the one that most needs a look."""
    status = monitor.status()
    reports = {report.stream: report for report in status.watched}
    facts = [
        "Ready" if status.ready else "Not ready",
        f"{status.events:,} events answered",
        f"{status.lag:,} waiting",
        f"{status.dead_letters:,} dead letters",
    ]
    if status.streams > len(reports):
        facts.append(f"{len(reports):,} of {status.streams:,} streams shown")
    page = Page("priorflow", " · ".join(facts))
    page.streams = [(name, name + _CONCERNS[concern(report)]) for name, report in sorted(reports.items())]
    if not stream and reports:
        stream = max(reports.values(), key=lambda report: (concern(report), report.events)).stream
    if not stream:
        page.cards = [Card("Streams", "None yet", "No event has reached this worker.")]
        return page
    page.title, page.stream = f"priorflow: {stream}", stream
    report, points = reports.get(stream), monitor.points(stream)
    if report is None or not points:
        page.streams.insert(0, (stream, f"{stream} (not here)"))
        page.cards = [Card("Stream", "Not here", "It has had no events, is on another worker, or is past the cap.")]
    elif not report.prior:
        page.cards = [Card("Model", "None yet", f"{report.labels_today:,} labels today; {report.notice}.", "warn")]
    else:
        page.cards = [_mix(report), _certainty(report), _benefit(report, points), _retraining(report, points)]
        page.sections = _sections(report, points)
    return page


def _sections(report: StreamReport, points: Sequence[Point]) -> list[Section]:
    axis = axis_of(points, "this worker's clock (UTC)", is_time=True)
    bars = [mix_chart(report)] if len(report.prior) > MAX_CLASSES_TOGETHER else []
    quality = [trust_chart(report, points, axis, "third"), _accuracy_chart(points, axis), _f1_chart(points, axis)]
    return [Section(charts=bars), prior_section(report, points, axis), Section("Quality", charts=quality)]


def _share(value: float) -> str:
    """
    >>> _share(0.784), _share(0.0213), _share(0.00042)
    ('78%', '2.1%', '0.04%')
    """
    return format(value, ".0%" if value >= 0.1 else ".1%" if value >= 0.001 else ".2%")


def _most_moved(report: StreamReport) -> str:
    """The class that has gained most since training."""
    return max(report.prior, key=lambda name: report.prior[name] - report.training_prior[name])


def _mix(report: StreamReport) -> Card:
    name, moved = _most_moved(report), distance(report)
    detail = f"The largest rise, from {_share(report.training_prior[name])} in training. "
    detail += f"The whole mix has moved by {100 * moved:.0f} points."
    tone: Tone = "warn" if moved > DRIFT_DISTANCE else "plain"
    return Card("What is the mix?", f"{name}: {_share(report.prior[name])}", detail, tone)


def _certainty(report: StreamReport) -> Card:
    name, question = _most_moved(report), "How sure are we?"
    history = f"{report.events:,} events and {report.change_points:,} change points so far."
    if not report.low:
        return Card(question, "No interval", f"This tracker gives none. {history}")
    interval = f"{_share(report.low[name])} to {_share(report.high[name])}"
    return Card(question, interval, f"The 90% interval for {name}. {history}")


def _recent(points: Sequence[Point], end: int) -> tuple[int, int, int]:
    """Labels, adjusted correct and unadjusted correct, over the last RECENT_LABELS or so up to point `end`."""
    now = points[end]
    start = bisect.bisect_right(points, now.labels - RECENT_LABELS, hi=end, key=lambda point: point.labels) - 1
    if start < 0:
        return now.labels, now.adjusted_correct, now.unadjusted_correct
    then = points[start]
    return (
        now.labels - then.labels,
        now.adjusted_correct - then.adjusted_correct,
        now.unadjusted_correct - then.unadjusted_correct,
    )


def _benefit(report: StreamReport, points: Sequence[Point]) -> Card:
    question = "Is adjusting helping?"
    changed = report.changed / max(report.events, 1)
    effect = f"It has changed {_share(changed)} of predictions."
    labels, adjusted, unadjusted = _recent(points, len(points) - 1)
    if labels < FEWEST_LABELS:
        return Card(question, "Unknown", f"{effect} Send late labels to measure it.")
    detail = f"{adjusted / labels:.1%} right against {unadjusted / labels:.1%} on the last {labels:,} labels. {effect}"
    # McNemar's test. Only changed predictions can differ, and at least as many were changed as the scores differ by.
    lead = adjusted - unadjusted
    if abs(lead) <= 2 * math.sqrt(max(changed * labels, abs(lead))):
        return Card(question, "No clear effect", detail)
    size = f"{100 * lead / labels:+.1f} points"
    return Card(question, f"Yes, {size}", detail, "good") if lead > 0 else Card(question, f"No, {size}", detail, "bad")


def _retraining(report: StreamReport, points: Sequence[Point]) -> Card:
    question, trust, age = "Should we retrain?", f"Trust is {report.trust:.2f}", model_age(report)
    if report.trust < RETRAIN_BELOW_TRUST:
        if fmean(point.trust for point in points[-RECENT_POINTS:]) >= RETRAIN_BELOW_TRUST:
            return Card(question, "If this lasts", f"{trust}, but has only just fallen.", "warn")
        detail = f"{trust}: a change of mix does not explain this stream, so the adjustment has faded."
        if age is not None:
            return Card(question, "Send labels", f"{detail} The daily model retrains as they come.", "warn")
        return Card(question, "Yes", detail, "bad")
    if age is not None and age > STALE_DAYS * 86_400:
        return Card(question, "Send labels", f"The daily model is {age / 86_400:.0f} days old. {trust}.", "warn")
    if report.notice:
        return Card(question, "See the notice", f"{trust}; {report.notice}.", "warn")
    if not report.low:
        return Card(question, "Unknown", NO_TRUST)
    daily = "" if age is None else f" The daily model is {age / 3600:.0f} h old; {report.labels_today:,} labels today."
    return Card(question, "No sign of it", f"{trust}; under {RETRAIN_BELOW_TRUST} means retrain.{daily}", "good")


def _accuracy_chart(points: Sequence[Point], axis: Axis) -> Chart:
    windows = [_recent(points, end) for end in range(len(points))]
    adjusted, unadjusted = (
        [window[part] / window[0] if window[0] >= FEWEST_LABELS else None for window in windows] for part in (1, 2)
    )
    lines = [Line("adjusted", axis.values, adjusted), Line("unadjusted", axis.values, unadjusted, colour=GREY)]
    chart = axis.chart("Accuracy on recent labels", [] if adjusted[-1] is None else lines, "third", percent=True)
    chart.empty = f"Needs {FEWEST_LABELS} late labels: send an event again with its label."
    return chart


def _f1_chart(points: Sequence[Point], axis: Axis) -> Chart:
    scores = [point.daily_f1 for point in points]
    known = any(score is not None for score in scores)
    chart = axis.chart("Daily F1", [Line("F1", axis.values, scores)] if known else [], "third", unit=True)
    chart.empty = "Appears once a day with labels has ended."
    return chart
