import subprocess
import sys

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.summary import Interval
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.monitoring.server import serve
from priorflow.pipeline.monitoring.thinned_reports import MAX_POINTS, History
from priorflow.pipeline.monitoring.watchlist import (
    MAX_SERIES,
    REVIEW_SECONDS,
    SERIES_PER_CLASS,
    SERIES_PER_STREAM,
)
from priorflow.pipeline.summaries.describing import SCORES_CHANGED
from tests.monitoring.reports import AWKWARD, get, report, summary
from tests.support import needs

FULL = {"daily_f1": 0.8, "trained_at": 996_400.0}  # every optional series present
TWO_CLASSES = SERIES_PER_STREAM + 2 * SERIES_PER_CLASS


def stream_samples(monitor):
    families = text_string_to_metric_families(generate_latest(monitor.registry).decode())
    return [sample for family in families for sample in family.samples if "stream" in sample.labels]


def shown(monitor):
    return {sample.labels["stream"] for sample in stream_samples(monitor)}


def test_values(monitor):
    monitor.observe(0, [report(**FULL)])
    monitor.processed(4, 1, np.array([-3.0, 0.01, 0.2, 1e6]))
    monitor.dead_letter("json", 3)
    monitor.set_lag({0: 12})
    monitor.trained(0.5)

    def value(name, **labels):
        return monitor.registry.get_sample_value(f"priorflow_{name}", labels)

    truck = {"stream": "gate", "class": "truck"}
    assert [value(name, **truck) for name in ("prior_low", "prior", "prior_high")] == [0.2, 0.25, 0.3]
    assert value("training_prior", **truck) == 0.375
    assert value("prior_distance", stream="gate") == 0.125
    assert value("model_age_seconds", stream="gate") == 3600
    assert (value("events_total"), value("examples_total"), value("lag_messages", partition="0")) == (4, 1, 12)
    assert (value("dead_letters_total", reason="json"), value("dead_letters_total", reason="time")) == (3, 0)
    buckets = [value("latency_seconds_bucket", le=bound) for bound in ("0.005", "0.01", "0.25", "300.0", "+Inf")]
    assert buckets == [1, 2, 3, 3, 4]
    assert value("training_duration_seconds_sum") == 0.5


def gauge(monitor, name):
    return monitor.registry.get_sample_value(f"priorflow_{name}", {"stream": "gate"})


def test_retrain_and_changed_scores_follow_the_summary_and_not_trust(monitor):
    def signs(**changes):
        monitor.observe(0, [report(trust=0.0, summary=summary(**changes))])
        return gauge(monitor, "retrain"), gauge(monitor, "scores_changed")

    assert [signs(), signs(retrain=True), signs(notice=SCORES_CHANGED)] == [(0, 0), (1, 0), (0, 1)]


def test_gain_is_of_the_newest_period_that_late_labels_have_reached(monitor):
    monitor.observe(0, [report(summary=summary(gain=None))])
    assert gauge(monitor, "gain") is None
    starts = {7_200.0: 0.2, 3_600.0: 0.1, 4e9: 0.3}  # the last is a stray date
    monitor.revise([summary(start=start, gain=Interval(gain, 0, 1)) for start, gain in starts.items()])
    assert (gauge(monitor, "gain"), gauge(monitor, "labelled_period_start_seconds")) == (0.2, 7_200)


def test_a_class_that_the_model_lacks_counts_as_drift(monitor):
    shares = {"car": 0.25, "truck": 0.25, "(other)": 0.5}
    monitor.observe(0, [report(prior=shares, low=shares, high=shares)])
    assert gauge(monitor, "prior_distance") == 0.5


def test_counters_show_only_what_no_crash_can_take_back(monitor):
    monitor.observe(0, [report(events=100)])
    assert gauge(monitor, "stream_events_total") is None
    monitor.mark_saved()
    monitor.observe(0, [report(events=900)])
    assert gauge(monitor, "stream_events_total") == 100
    monitor.keep_only([0])  # evicted, and given the partition again
    monitor.mark_saved()
    assert gauge(monitor, "stream_events_total") == 100
    monitor.observe(0, [report(events=300)])
    monitor.mark_saved()
    assert gauge(monitor, "stream_events_total") == 300


def test_series_leave_with_their_partition(monitor):
    monitor.observe(0, [report(stream="a")])
    monitor.observe(1, [report(stream="b")])
    monitor.set_lag({0: 1, 1: 2})
    monitor.keep_only([1, 2])
    assert shown(monitor) == {"b"}
    assert monitor.registry.get_sample_value("priorflow_lag_messages", {"partition": "0"}) is None


def test_series_are_capped(monitor):
    monitor.observe(0, [report(stream=f"s{number}", **FULL) for number in range(5_000)])
    monitor.mark_saved()
    assert MAX_SERIES - TWO_CLASSES < len(stream_samples(monitor)) <= MAX_SERIES
    assert monitor.registry.get_sample_value("priorflow_hidden_streams") == 5_000 - len(shown(monitor))


def test_the_cap_holds_as_classes_come_and_partitions_go(clock):
    monitor, random = Monitor(max_series=300, clock=clock), np.random.default_rng(0)
    for step in range(300):
        number, count = int(random.integers(30)), int(random.integers(1, 40))
        shares = {str(name): 1 / count for name in range(count)}
        priors = dict.fromkeys(("prior", "low", "high", "training_prior"), shares)
        monitor.observe(number % 3, [report(stream=f"s{number}", events=step, **priors, **FULL)])
        monitor.mark_saved()
        clock.now += 5
        if step % 37 == 0:
            monitor.keep_only({0, 1, 2} - {step % 3})
        assert len(stream_samples(monitor)) <= 300
    assert shown(monitor)


def test_troubled_and_busy_streams_take_the_places_and_equals_do_not(clock):
    monitor = Monitor(max_series=3 * TWO_CLASSES, clock=clock)
    for minute in range(1, 5):
        pace = {"a": 100, "b": 10, "c": 10, "as-busy-as-a": 110, "busy": 10_000}
        reports = [report(stream=name, events=events * minute) for name, events in pace.items()]
        monitor.observe(
            0, [*reports, report(stream="lost", events=minute, summary=summary(stream="lost", retrain=True))]
        )
        if minute == 1:
            assert shown(monitor) == {"a", "b", "c"}
        clock.now += REVIEW_SECONDS
    assert shown(monitor) == {"a", "busy", "lost"}


def test_history_is_bounded_even_and_ends_with_the_latest():
    history = History(report())
    for second in range(30_000):
        history.add(report(events=second), second)
        assert len(history.points) <= MAX_POINTS
    positions = [point.position for point in history.points]
    assert (positions[0], positions[-1]) == (0, 29_999)
    assert np.diff(positions[:-1]).max() < 2 * np.diff(positions[:-1]).min()


def test_names_stay_text_and_promtool_accepts_them(monitor, address):
    names = (*AWKWARD, "two\nlines")
    shares = dict.fromkeys(names, 0.2)
    monitor.observe(0, [report(stream='s"}\n', prior=shares, low=shares, high=shares, training_prior=shares, **FULL)])
    monitor.set_lag({0: 0})
    assert {sample.labels.get("class") for sample in stream_samples(monitor)} == {None, "car", "truck", *names}
    command = [needs("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=get(f"{address}/metrics")[1], text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_probes(monitor, clock, address):
    def probes():
        return get(f"{address}/healthz")[0], get(f"{address}/readyz")[0]

    assert probes() == (200, 503)
    monitor.set_ready(True)
    assert probes() == (200, 200)
    clock.now += 61
    assert probes() == (503, 503)
    monitor.beat()
    assert probes() == (200, 200)
    assert get(f"{address}/page.py")[0] == 404


def test_a_taken_port_is_named(monitor, address):
    with pytest.raises(PriorflowError, match="--http-port"):
        serve(monitor, "127.0.0.1", int(address.rpartition(":")[2]))


def test_serving_the_page_imports_nothing_heavy():
    script = """
import sys, urllib.request
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.monitoring.server import serve
port = serve(Monitor(), "127.0.0.1", 0).port
for path in ("", "plotly.js", "page.json", "metrics"):
    urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").read()
print(sorted({"plotly", "sklearn", "pandas", "duckdb"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
