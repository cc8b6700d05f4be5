import contextlib
import itertools

import numpy as np
import pytest

from priorflow.producers.choices import DAY, Pace, Traffic
from priorflow.producers.looping import looped
from priorflow.producers.pacing import Pacer, replay
from priorflow.producers.source import Chunk, Source
from priorflow.producers.synthetic.gaussian import synthetic
from tests.made_up import decode
from tests.producers.read_sources import invoke
from tests.support import wait_until


def sending_times(pace, *chunks, stall=0.0):
    """When each message goes, on a clock that only sleeping and one stall move."""
    now, times = [0.0], []

    def sleep(seconds):
        now[0] += seconds

    pacer = Pacer(pace, lambda: now[0], sleep)
    for chunk in chunks:
        for due in pacer.when_due(np.array(chunk, float)):
            sleep(0 if times else stall)
            times.extend([now[0]] * len(chunk[due]))
    return np.array(times)


def test_a_rate_is_smooth_across_chunks():
    times = sending_times(Pace(rate=5_000), [None] * 3_333, [None] * 6_667)
    lateness = times - np.arange(10_000) / 5_000
    assert lateness.min() > -1e-6 and lateness.max() < 0.0011


def test_a_stall_is_not_followed_by_a_burst():
    times = sending_times(Pace(rate=1_000), [None] * 2_000, stall=1.0)
    assert np.unique(times, return_counts=True)[1].max() <= 2


def test_event_time_sets_the_pace_and_odd_times_do_not_stall_it():
    times = [1e9, 1e9 + 60, 1e9 + 30, None, 4e9, 1e9 + 120, 1e9 + 180]
    day = DAY / 60
    assert sending_times(Pace(speed=60), times) == pytest.approx([0, 1, 1, 1, 1 + day, 1 + day, 2 + day], abs=0.01)


def test_messages_are_keyed_by_stream():
    sent = []
    count = replay(
        synthetic(Traffic(events=9, streams=3)), lambda *batch: sent.extend(zip(*batch, strict=True)), Pace()
    )
    assert count == 9 and [key for _, key in sent] == [decode(raw).stream for raw, _ in sent]


def test_a_loop_goes_on_in_ids_and_in_whole_days():
    once = [
        b'{"id":7,"time":"2026-01-01T05:00:00Z","text":"a"}',
        b"broken",
        b'{"time":"2026-01-02T01:00:00Z","text":"x"}',
    ]
    laps = list(itertools.islice(looped(Source("s", lambda: iter([Chunk(once)]))).chunks(), 3))
    firsts = [decode(lap.encoded[0]) for lap in laps]
    assert [message.id for message in firsts] == [7, "7-2", "7-3"]
    assert np.diff([message.time for message in firsts]).tolist() == [2 * DAY] * 2
    assert laps[2].encoded[1] == b"broken"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("synthetic --topic earn", "--topic is for news"),
        ("synthetic --drift fickle", "no drift 'fickle'"),
        ("synthetic --classes 1", "two or more classes"),
        ("synthetic --classes 5000", "limit of 1,000"),
        ("synthetic --rate nan", "not a finite number"),
        ("synthetic --loop", "never ends"),
        ("news --topic spot", "such as sport"),
        ("news --holdout-out h", "no holdout"),
        ("file", "needs a PATH"),
        ("file missing.csv", "does not exist"),
        ("file .", "is a folder"),
        ("rcv1 .", "has no RCV1"),
        ("reuters .", "no stories"),
    ],
)
def test_a_wrong_command_names_its_cause_and_keeps_the_old_output(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").write_text("good")

    result = invoke("replay", *arguments.split(), "--out", "out", fails=True)
    assert cause in result.stderr
    assert (tmp_path / "out").read_text() == "good"


def test_a_replay_reaches_kafka_whole_and_keyed_by_stream(kafka, prefix):
    from confluent_kafka import Consumer

    source = "synthetic", "--events", 600, "--streams", 3, "--late-labels", 0.1
    expected = invoke("replay", *source, "--out", "-").stdout_bytes.splitlines()
    invoke("replay", *source, "--rate", 5_000, "--broker", kafka, "--prefix", prefix)
    records = []
    settings = {"bootstrap.servers": kafka, "group.id": prefix, "auto.offset.reset": "earliest"}
    with contextlib.closing(Consumer(settings)) as consumer:
        consumer.subscribe([f"{prefix}.events"])
        wait_until(lambda: records.extend(consumer.consume(1_000, 0.2)) or len(records) >= len(expected))
    for stream in ("gate-1", "gate-2", "gate-3"):
        received = [record.value() for record in records if record.key() == stream.encode()]
        assert received == [raw for raw in expected if decode(raw).stream == stream]
