"""The live page's four answers about a stream. Each says so where it cannot be told."""

from collections.abc import Sequence

from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Interval, Summary
from priorflow.pipeline.monitoring.metrics import model_age
from priorflow.pipeline.monitoring.page import Card, Tone
from priorflow.pipeline.monitoring.periods import labels_of, pooled_gain
from priorflow.pipeline.monitoring.stream_views import StreamView
from priorflow.pipeline.monitoring.watchlist import DRIFT_DISTANCE, Concern, concern, distance
from priorflow.pipeline.monitoring.wording import count, moment, percent, percent_range, points, points_range

CLASSES_NAMED = 3
RECENT_PERIODS = 24
FEWEST_LABELS = 30
STALE_DAYS = 3  # as in the rule PriorflowModelStale


def cards(view: StreamView) -> list[Card]:
    report = view.report
    if not report.prior:
        return [Card("Model", "None yet", f"{count(report.labels_today, 'label')} today; {report.notice}.", "warn")]
    return [_mix(report), _accuracy(report.summary), _benefit(report, view.periods), _retraining(view)]


def _mix(report: StreamReport) -> Card:
    names = sorted(report.prior, key=report.prior.__getitem__, reverse=True)
    answer = ", ".join(f"{name} {percent(report.prior[name])}" for name in names[:CLASSES_NAMED])
    detail = f"And {len(names) - CLASSES_NAMED:,} more. " if len(names) > CLASSES_NAMED else ""
    if report.low:
        largest = Interval(report.prior[names[0]], report.low[names[0]], report.high[names[0]])
        detail += f"The 90% interval for {names[0]} is {percent_range(largest)}. "
    moved = distance(report)
    detail += f"The mix is {count(round(100 * moved), 'point')} from that in training."
    tone: Tone = "warn" if moved > DRIFT_DISTANCE else "plain"
    return Card("What is the mix now?", answer, detail, tone)


def _accuracy(summary: Summary | None) -> Card:
    question = "How accurate is it?"
    if summary is None:
        return Card(question, "Cannot tell", "No event has been summarised yet.")
    detail = f"{percent_range(summary.accuracy)}, over {count(summary.events, 'event')}{_since(summary)}, "
    detail += (
        f"with {count(summary.labels, 'label')}." if summary.labels else "as their scores suggest: none has a label."
    )
    return Card(question, percent(summary.accuracy.estimate), detail)


def _benefit(report: StreamReport, periods: Sequence[Summary]) -> Card:
    question = "Is adjusting helping?"
    effect = f"It has changed {percent(report.changed / max(report.events, 1))} of predictions."
    scored = [period for period in periods if period.gain][-RECENT_PERIODS:]
    gain, labels = pooled_gain(scored), sum(period.labels for period in scored)
    if gain is None or labels < FEWEST_LABELS:
        return Card(question, "Cannot tell", f"That needs {FEWEST_LABELS} labels for events that were served. {effect}")
    detail = f"{points_range(gain)} points of accuracy, by {count(labels, 'label')}{_since(scored[0])}. {effect}"
    if gain.low > 0:
        return Card(question, f"Yes, {points(gain.estimate)} points", detail, "good")
    if gain.high < 0:
        return Card(question, f"No, {points(gain.estimate)} points", detail, "bad")
    return Card(question, "No clear effect", detail)


def _retraining(view: StreamView) -> Card:
    question, report = "Should we retrain?", view.report
    summary, age = report.summary, model_age(report)
    if summary and summary.retrain:
        daily = "" if age is None else " The daily model retrains as labels come."
        return Card(question, "Yes", f"{summary.why}{daily}", "bad")
    if age is not None and age > STALE_DAYS * 86_400:
        return Card(question, "Send labels", f"The daily model is {age / 86_400:.0f} days old.", "warn")
    if report.notice:
        answer = "Label some events" if concern(report) == Concern.SCORES_CHANGED else "See the notice"
        return Card(question, answer, f"{report.notice[0].upper()}{report.notice[1:].removesuffix('.')}.", "warn")
    labels = labels_of(view, view.periods[-RECENT_PERIODS:])
    if labels < FEWEST_LABELS:
        detail = f"Only labels can show a fall in accuracy, and recent events have {count(labels, 'label')}."
        return Card(question, "Cannot tell", detail)
    return Card(question, "No sign of it", f"{count(labels, 'recent label')} show no clear fall in accuracy.", "good")


def _since(summary: Summary) -> str:
    return "" if summary.start is None else f" since {moment(summary.start)}"
