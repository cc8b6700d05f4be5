"""The worker on Apache Kafka."""

import contextlib
import json
import time

import msgspec
import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import NewPartitions, NewTopic

from tests.made_up import calibration, lines, predictions, scored, stories
from tests.support import Worker, run, wait_until
from tests.worker.kafka_tools import administer, consume, in_order, produce, wait_for


@pytest.fixture(scope="module")
def model():
    return calibration()


@pytest.fixture(scope="module")
def options(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    model.save(path)
    return "--model", path, "--labels-per-day", 20, "--partitions", 3


def test_a_new_worker_goes_on_from_kafka_alone_and_gives_what_predict_gives(kafka, prefix, options, tmp_path):
    events, wire = scored(6000, streams=20, labelled=0.05), stories(6)
    halves = [events[:3000] + wire[:130], events[3000:] + wire[130:]]
    (tmp_path / "all.jsonl").write_bytes(b"\n".join(lines(halves[0] + halves[1])))
    expected = list(map(json.loads, run("predict", tmp_path / "all.jsonl", *options[:4]).stdout.splitlines()))
    for half in halves:
        with Worker(kafka, prefix, *options) as worker:
            produce(kafka, f"{prefix}.events", half)
            worker.wait_until_handled(len(half))
            assert worker.get("/healthz")[0] == 200
            assert worker.stop() == 0
    assert "recovered 21 streams" in worker.log
    assert in_order(wait_for(kafka, f"{prefix}.predictions", 1)) == in_order(expected)  # SIGTERM left no repeats
    reports = {report["stream"]: report for report in wait_for(kafka, f"{prefix}.priors", 21)}
    assert sum(report["events"] for report in reports.values()) == len(expected)
    assert reports["wire"]["trainings"] == 6
    tailed = run("tail", "--broker", kafka, "--prefix", prefix, "--count", len(expected)).stdout.splitlines()
    assert in_order(map(json.loads, tailed)) == in_order(expected)


def test_any_keying_gives_each_stream_one_prior_and_all_its_labels(kafka, prefix, options):
    messages = scored(6000, streams=2, labelled=0.1)
    events = [message for message in messages if "label" not in message]
    with Worker(kafka, prefix, *options) as first, Worker(kafka, prefix, *options) as second:
        wait_until(lambda: first.log.count("ready:") > 1)
        produce(kafka, f"{prefix}.events", messages[:3000], key=lambda message: message["id"])
        produce(
            kafka, f"{prefix}.events", messages[3000:], key=lambda message: None, **{"sticky.partitioning.linger.ms": 0}
        )
        rows = wait_for(kafka, f"{prefix}.predictions", len(events))
        wait_until(
            lambda: sum(worker.metric("priorflow_examples_total") for worker in (first, second)) == 6000 - len(events)
        )
        assert [first.stop(), second.stop()] == [0, 0]
    assert sorted(row["id"] for row in rows) == sorted(event["id"] for event in events)
    for stream, report in {report["stream"]: report for report in wait_for(kafka, f"{prefix}.priors", 2)}.items():
        assert report["events"] + report["labels"] == sum(message["stream"] == stream for message in messages)
        assert report["prior"]["truck"] == pytest.approx(0.8, abs=0.08)


def test_a_trickle_over_many_partitions_gives_what_one_batch_gives(kafka, prefix, options, model):
    messages = scored(1500, streams=30, labelled=0.05)
    for row in range(7, len(messages), 50):
        messages[row] |= {"scores": [-1, 2, 0]}
    expected = predictions(messages, model)
    with Worker(kafka, prefix, *options):
        producer = Producer({"bootstrap.servers": kafka, "enable.idempotence": True, "linger.ms": 0})
        for row, (message, line) in enumerate(zip(messages, lines(messages), strict=True)):
            producer.produce(f"{prefix}.events", line, message["stream"])
            if row % 10 == 9:
                producer.flush(60)
        assert in_order(wait_for(kafka, f"{prefix}.predictions", len(expected))) == in_order(expected)
        letters = wait_for(kafka, f"{prefix}.dead-letters", 30)
    assert sorted(letter["id"] for letter in letters) == sorted(message["id"] for message in messages[7::50])


def test_the_state_of_many_streams_survives_a_rebalance(kafka, prefix, options, model):
    messages = scored(160_000, streams=5000)
    with Worker(kafka, prefix, *options) as first:
        produce(kafka, f"{prefix}.events", messages[:150_000])
        first.wait_until_handled(150_000)
        with Worker(kafka, prefix, *options):
            heads = {record.key(): record.value() or b"" for record in consume(kafka, f"{prefix}.priors-changelog")}
            assert sum(map(len, heads.values())) > 10_000_000
            produce(kafka, f"{prefix}.events", messages[150_000:])
            rows = wait_for(kafka, f"{prefix}.predictions", len(messages))
    assert in_order(rows) == in_order(predictions(messages, model))


def test_every_compression_is_read_and_aborted_records_are_not(kafka, prefix, options, model):
    messages, topic = scored(600), f"{prefix}.events"
    with Worker(kafka, prefix, *options):
        for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
            produce(kafka, topic, messages[100 * number :][:100], **{"compression.type": codec})
        producer = Producer({"bootstrap.servers": kafka, "transactional.id": prefix, "log_level": 0})
        producer.init_transactions(60)
        for batch, end in [
            (messages[400:500], "commit"),
            (scored(100, first=9000), "abort"),
            (messages[500:], "commit"),
        ]:
            producer.begin_transaction()
            for line in lines(batch):
                producer.produce(topic, line, "s0")
            producer.flush(60)
            getattr(producer, f"{end}_transaction")(60)
        assert wait_for(kafka, f"{prefix}.predictions", 600) == predictions(messages, model)


def test_dead_letters_keep_their_key_bytes_and_place(kafka, prefix, options, model):
    topic, good = f"{prefix}.events", scored(4)
    administer(kafka, "create_topics", [NewTopic(topic, 1, config={"max.message.bytes": "20000000"})])
    huge = [b'{"text": "%s"}' % (b"a" * size) for size in (1_000_100, 3_000_000, 12_000_000)]
    bad = [b"{broken\xff", None, b'{"stream": "s0", "scores": [-1, 2, 0]}', *huge]
    produce(kafka, topic, [*good[:2], *bad, *good[2:]], key=lambda _: b"\x00key", **{"message.max.bytes": 20_000_000})
    with Worker(kafka, prefix, *options) as worker:
        assert wait_for(kafka, f"{prefix}.predictions", 4) == predictions(good, model)
        wait_until(lambda: worker.metric("priorflow_dead_letters_total") == len(bad))
        assert worker.log.count("a message was refused (json)") == 1
        assert "broken" not in worker.log
    letters = sorted(consume(kafka, f"{prefix}.dead-letters"), key=lambda letter: dict(letter.headers())["offset"])
    headers = [{name: value.decode() for name, value in letter.headers()} for letter in letters]
    assert [(letter.key(), letter.value()) for letter in letters[:-1]] == [(b"\x00key", value) for value in bad[:-1]]
    assert [header["reason"] for header in headers] == ["json", "json", "scores", "limit", "limit", "limit"]
    assert [(h["topic"], h["partition"], h["offset"]) for h in headers] == [(topic, "0", str(n)) for n in range(2, 8)]
    assert headers[-1]["truncated"] == "true"
    shown = run("tail", "--broker", kafka, "--prefix", prefix, "--show", "dead-letters", "--count", 6).stdout
    assert "{broken\\xff" in [json.loads(line)["value"] for line in shown.splitlines()]


def test_a_services_own_topic_and_field_names_need_no_change(kafka, prefix):
    topics = "--input-topic", f"{prefix}-scores", "--output-topic", f"{prefix}-adjusted"
    fields = "--id-field", "tx", "--scores-field", "model.fraud", "--label-field", "", "--classes", "ok,fraud"
    with Worker(kafka, prefix, *topics, *fields, "--training-prior", "fraud=2,ok=98"):
        produce(kafka, f"{prefix}-scores", [{"tx": 7, "label": "ok", "model": {"fraud": 0.9}}])
        (row,) = wait_for(kafka, f"{prefix}-adjusted", 1)
    assert (row["id"], row["label"], row["prior"]["fraud"]) == (7, "fraud", pytest.approx(0.02, abs=1e-3))
    assert row["time"] == pytest.approx(time.time(), abs=120)  # the record's timestamp


def test_state_of_an_unknown_version_is_refused_and_left_alone(kafka, prefix, options):
    with Worker(kafka, prefix, *options) as worker:
        worker.stop()
    future = msgspec.msgpack.encode({"version": 99})
    produce(kafka, f"{prefix}.priors-changelog", [future], key=lambda _: '["s0",1]')
    produce(kafka, f"{prefix}.events", scored(10))
    result = run("worker", "--broker", kafka, "--prefix", prefix, "--http-port", 0, *options, check=False)
    assert result.returncode == 1
    assert "is of version 99" in result.stderr
    assert [record.value() for record in consume(kafka, f"{prefix}.priors-changelog")] == [future]


def test_more_partitions_are_followed_and_a_recreated_topic_is_noticed(kafka, prefix, options, model):
    messages, topic, out = scored(900), f"{prefix}.events", f"{prefix}.predictions"
    with Worker(kafka, prefix, *options) as worker:
        produce(kafka, topic, messages[:300])
        wait_for(kafka, out, 300)
        administer(kafka, "create_partitions", [NewPartitions(topic, 7)])
        wait_until(lambda: "now has 7 partitions" in worker.log)
        produce(kafka, topic, messages[300:600], key=lambda _: "lands in a new partition")
        wait_for(kafka, out, 600)
        administer(kafka, "delete_topics", [topic])
        with contextlib.suppress(KafkaException):  # the broker may have made it again by itself
            administer(kafka, "create_topics", [NewTopic(topic, 3)])
        assert worker.process.wait(60) == 1
        assert "was recreated" in worker.log
        assert "Traceback" not in worker.log
    produce(kafka, topic, messages[600:])
    with Worker(kafka, prefix, *options) as worker:
        wait_until(lambda: len({row["id"] for row in wait_for(kafka, out, 900)}) == 900)
        assert list({row["id"]: row for row in wait_for(kafka, out, 900)}.values()) == predictions(messages, model)
        administer(kafka, "create_partitions", [NewPartitions(f"{prefix}.by-stream", 4)])
        assert worker.process.wait(60) == 1
        assert "was given more partitions" in worker.log
    result = run("worker", "--broker", kafka, "--prefix", prefix, "--http-port", 0, check=False)
    assert "must have equally many partitions" in result.stderr
