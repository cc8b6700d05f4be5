"""The delivery promise under faults. `make chaos` runs the long form: a million events and over twenty faults."""

import contextlib
import json
import os
import random
import signal
import time
from collections import Counter

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from priorflow.pipeline.kafka import local_kafka
from priorflow.pipeline.kafka.local_kafka import free_port
from tests.made_up import calibration, labelled_later, lines, scored, stories
from tests.support import Worker, needs, run, wait_until
from tests.worker.kafka_tools import administer, consume, produce

LONG = bool(os.environ.get("LONG_FAULT_TEST"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
SESSION_TIMEOUT = 10
PREFIX = "faults"


class Site:
    """A broker of its own and three workers, with the things that can happen to them."""

    def __init__(self, folder, options):
        self.folder, self.options, self.port, self.rng = folder, options, free_port(), random.Random(SEED)
        self.address = f"127.0.0.1:{self.port}"
        self.start_broker()
        self.workers = []

    def start_broker(self):
        self.broker = local_kafka.start(self.port, self.folder / "kafka", "log.cleaner.backoff.ms=500\n")

    def join(self):
        self.workers.append(Worker(self.address, PREFIX, *self.options))

    def replace(self, worker):
        worker.kill()
        self.workers.remove(worker)
        self.join()

    def kill(self, send):
        send()
        time.sleep(self.rng.random() / 2)
        self.replace(self.rng.choice(self.workers))

    def kill_in_training(self, send):
        """Each share of text holds several trainings, so the end of one is the middle of the batch."""

        def trainings():
            return [worker.metric("priorflow_training_duration_seconds_count") for worker in self.workers]

        before, deadline = trainings(), time.monotonic() + 60
        send()
        while (now := trainings()) == before:
            assert time.monotonic() < deadline, "no worker trained"
        self.replace(next(worker for worker, a, b in zip(self.workers, before, now, strict=True) if a != b))

    def pause(self, send):
        sleeper = self.rng.choice(self.workers)
        send()
        time.sleep(self.rng.random() / 5)
        sleeper.process.send_signal(signal.SIGSTOP)
        send()
        time.sleep(SESSION_TIMEOUT + 9)  # long enough for its successor to write checkpoints
        sleeper.process.send_signal(signal.SIGCONT)

    def leave_and_join(self, send):
        self.join()
        send()
        assert self.workers.pop(self.rng.randrange(3)).stop() == 0

    def restart_broker(self, send):
        send()
        self.broker.terminate()
        self.broker.wait()
        self.start_broker()

    def settle(self):
        for worker in self.workers:
            worker.wait_until_ready()

    def close(self):
        for worker in self.workers:
            print(worker.log)
            worker.kill()
        self.broker.kill()
        self.broker.wait()


def text_messages(folder):
    if corpus := os.environ.get("REUTERS"):
        run("replay", "reuters", corpus, "--out", folder / "reuters.jsonl")
        return [json.loads(line) | {"stream": "wire"} for line in (folder / "reuters.jsonl").read_bytes().splitlines()]
    return stories(120 if LONG else 30, per_day=140, labels_per_day=100)


def compact(site):
    """Have Kafka compact both changelogs, and wait until it has."""
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1"}
    entries = [ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in eager.items()]
    for topic in (f"{PREFIX}.priors-changelog", f"{PREFIX}.daily-changelog"):
        administer(
            site.address, "incremental_alter_configs", [ConfigResource("topic", topic, incremental_configs=entries)]
        )

        def compacted(topic=topic):
            # Only closed segments are compacted, and only a new record closes one.
            produce(site.address, topic, [None] * 64, key=lambda _: f'["none",{site.rng.randrange(10**9)}]')
            keys = [(record.partition(), record.key()) for record in consume(site.address, topic)]
            return len(keys) == len(set(keys))

        wait_until(compacted, what=f"the compaction of {topic}")


@pytest.mark.skipif(not LONG, reason="takes over two minutes; `make chaos` runs it")
def test_an_idle_worker_is_healthy_and_one_cut_off_from_kafka_is_not(tmp_path):
    with contextlib.closing(Site(tmp_path, [])) as site:
        site.join()
        site.settle()
        (worker,) = site.workers
        time.sleep(75)
        assert worker.get("/healthz")[0] == 200
        site.broker.send_signal(signal.SIGSTOP)
        wait_until(lambda: worker.get("/healthz")[0] == 503, 90)
        site.broker.send_signal(signal.SIGCONT)
        wait_until(lambda: worker.get("/readyz")[0] == 200)
        produce(site.address, f"{PREFIX}.events", scored(5))
        worker.wait_until_handled(5)


def cut(messages, count):
    return [messages[len(messages) * n // count : len(messages) * (n + 1) // count] for n in range(count)]


def last_words(records):
    return {record.key(): json.loads(record.value()) for record in records}.values()


def test_through_faults_and_compaction_the_output_is_what_predict_gives_and_each_label_counts_once(tmp_path):
    needs("java")
    needs("mvn")
    calibration().save(tmp_path / "model")
    options = ["--model", tmp_path / "model", "--label-wait", "500d", "--summary-period", "1d"]
    faults = ["kill_in_training", "pause", "leave_and_join", "restart_broker", "kill"]
    if LONG:
        faults = random.Random(SEED).sample(faults * 3 + ["kill", "kill", "leave_and_join"] * 3, 24)
    count = len(faults) + faults.count("pause") + 1
    events, text = scored(1_060_000 if LONG else 60_000, 50, 0.05, SEED), text_messages(tmp_path)
    shares = [scores + words for scores, words in zip(cut(events, count), cut(text, count), strict=True)]
    (tmp_path / "all.jsonl").write_bytes(b"\n".join(lines(message for share in shares for message in share)))
    run("predict", tmp_path / "all.jsonl", *options, "--out", tmp_path / "out", "--summaries", tmp_path / "summaries")
    expected = set((tmp_path / "out").read_bytes().splitlines())

    # Two topics have no order between them, so the streams with labels by id cannot be compared with `predict`.
    cases = scored(100_000 if LONG else 7_000, 10, 1, SEED + 1, first=len(events))
    cases = [case | {"stream": "joined-" + case["stream"]} for case in cases]
    mixed_shares = cut(labelled_later(cases, delay=len(cases) // 5), count)

    with contextlib.closing(Site(tmp_path, [*options, "--label-topic", f"{PREFIX}.labels"])) as site:

        def send():
            mixed = mixed_shares.pop(0)
            labels = [message for message in mixed if "label" in message]
            produce(site.address, f"{PREFIX}.labels", labels + labels[::10])  # some overtake their events
            produce(site.address, f"{PREFIX}.events", shares.pop(0) + [m for m in mixed if "label" not in m])

        def outputs_when_all_sent_are_answered():
            unsent = sum("label" not in message for share in shares + mixed_shares for message in share)

            def outputs():
                got = [record.value() for record in consume(site.address, f"{PREFIX}.predictions")]
                return len(set(got)) >= len(expected) + len(cases) - unsent and got

            return wait_until(outputs, 300)

        def labels_counted():
            reports = last_words(consume(site.address, f"{PREFIX}.priors"))
            return sum(report["labels"] for report in reports if report["stream"].startswith("joined"))

        for _ in range(3):
            site.join()
        for fault in faults:
            site.settle()
            getattr(site, fault)(send)
        site.settle()
        outputs_when_all_sent_are_answered()
        assert [site.workers.pop().stop() for _ in range(3)] == [0, 0, 0]
        compact(site)
        site.join()
        send()
        outputs = outputs_when_all_sent_are_answered()
        wait_until(lambda: labels_counted() >= len(cases))
        assert site.workers[0].stop() == 0

        joined = {output for output in outputs if b'"joined-' in output}
        assert set(outputs) - joined == expected  # so every repeat also equals its original
        assert len(joined) == labels_counted() == len(cases)
        reports = last_words(consume(site.address, f"{PREFIX}.priors"))
        assert sum(report["events"] for report in reports) == len(expected) + len(cases)
        assert not consume(site.address, f"{PREFIX}.dead-letters")

        truth, served = {case["id"]: case["label"] for case in cases}, map(json.loads, joined)
        right = sum(report["adjusted_correct"] for report in reports if report["stream"].startswith("joined"))
        assert right == sum(truth[row["id"]] == row["label"] for row in served)

        summaries = last_words(consume(site.address, f"{PREFIX}.summaries"))
        summaries = sorted(summaries, key=lambda summary: (summary["stream"], summary["start"]))
        assert sum(summary["labels"] for summary in summaries if summary["stream"].startswith("joined")) == len(cases)
        others = [summary for summary in summaries if not summary["stream"].startswith("joined")]
        for summary, line in zip(others, (tmp_path / "summaries").read_bytes().splitlines(), strict=True):
            assert summary == json.loads(line)
    repeats = len(outputs) - len(set(outputs))
    print(f"{len(set(outputs)):,} predictions, {repeats:,} repeats, {len(cases):,} labels by id, {Counter(faults)}")
