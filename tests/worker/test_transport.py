"""What any Kafka client must cope with, on a broker that compacts eagerly and takes no request over 1 MB."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from priorflow.pipeline.kafka import local_kafka
from tests.made_up import lines, scored
from tests.support import Worker, needs, wait_until
from tests.worker.kafka_tools import administer, consume, produce, wait_for

OPTIONS = "--training-prior", "car=1,truck=1,bus=1", "--partitions", 2
JAVAS_PARTITIONS = (
    "1002120200220120111112211222020121011200"  # of the keys s0 to s39 among three, by Kafka's Utils.murmur2
)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    needs("java")
    needs("mvn")
    port, settings = local_kafka.free_port(), "log.cleaner.backoff.ms=100\nsocket.request.max.bytes=1046528\n"
    with local_kafka.start(port, tmp_path_factory.mktemp("kafka"), settings) as process:
        yield f"127.0.0.1:{port}"
        process.kill()


def create(broker, name, partitions, **settings):
    config = {name.replace("_", "."): str(value) for name, value in settings.items()}
    administer(broker, "create_topics", [NewTopic(name, partitions, config=config)])


def test_a_compacted_input_with_a_transactional_producer_is_read(broker, prefix):
    """Compaction leaves the producer's last marker as a control batch with no record in it."""
    topic, messages = f"{prefix}.events", scored(30)
    eager = {"segment_ms": 50, "min_cleanable_dirty_ratio": 0, "delete_retention_ms": 1, "max_compaction_lag_ms": 50}
    create(broker, topic, 1, cleanup_policy="compact", **eager)
    producer, successor = (
        Producer({"bootstrap.servers": broker, "transactional.id": prefix, "log_level": 0}) for _ in range(2)
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, lines(messages)[0], "replaced")
    producer.flush(60)
    successor.init_transactions(60)  # aborts it

    def marker_is_empty():
        produce(broker, topic, messages[:1], key=lambda _: "replaced")  # only a new record closes a segment
        cleanings.add(consume(broker, topic)[0].offset())
        return len(cleanings) > 4  # the marker goes some cleanings after its transaction's records

    cleanings = set()
    wait_until(marker_is_empty)
    produce(broker, topic, messages[1:], key=lambda message: message["id"])
    with Worker(broker, prefix, *OPTIONS):
        wait_until(lambda: len({row["id"] for row in wait_for(broker, f"{prefix}.predictions", 30)}) == 30)


def test_a_backlog_fits_topics_with_small_messages_and_keys_go_where_javas_do(broker, prefix):
    for name, partitions in {"predictions": 3, "by-stream": 2, "priors": 1}.items():
        create(broker, f"{prefix}.{name}", partitions, max_message_bytes=262_144)
    produce(broker, f"{prefix}.events", scored(60_000, streams=40))
    with Worker(broker, prefix, *OPTIONS) as worker:
        worker.wait_until_handled(60_000)
        assert worker.stop() == 0
    records = consume(broker, f"{prefix}.predictions")
    assert len({json.loads(record.value())["id"] for record in records}) == len(records) == 60_000
    places = {(record.key().decode(), record.partition()) for record in records}
    assert places == {(f"s{number}", int(partition)) for number, partition in enumerate(JAVAS_PARTITIONS)}


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="the peak of memory is Linux's")
def test_a_backlog_of_large_compressed_messages_takes_little_memory(broker, prefix):
    padding = "a" * 900_000
    messages = (message | {"padding": padding} for message in scored(1000, streams=8))
    produce(broker, f"{prefix}.events", messages, **{"compression.type": "zstd"})
    with Worker(broker, prefix, *OPTIONS) as worker:
        worker.wait_until_handled(1000)
        peak = int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{worker.process.pid}/status").read_text())[1])
    print(f"peak: {peak // 1000} MB")
    assert peak < 800_000  # the messages alone are 900 MB
