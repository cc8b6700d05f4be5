"""Writing and reading topics as other programs would, with none of priorflow's own clients."""

import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.made_up import lines
from tests.support import wait_until


def by_stream(message):
    return message.get("stream") if isinstance(message, dict) else None


def produce(broker, topic, messages, key=by_stream, **settings):
    failures = []
    reporting = {"on_delivery": lambda error, _: failures.append(error), "delivery.report.only.error": True}
    basics = {
        "bootstrap.servers": broker,
        "enable.idempotence": True,
        "queue.buffering.max.messages": 0,
        "log_level": 0,
    }
    producer = Producer(basics | reporting | settings)
    for message in messages:
        producer.produce(topic, None if message is None else lines([message])[0], key(message))
    assert producer.flush(120) == 0
    assert not failures


def consume(broker, topic):
    """Every record that the topic holds now."""
    settings = {"bootstrap.servers": broker, "group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer(settings | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10})
    unfinished, records = set(consumer.list_topics(topic, 30).topics[topic].partitions), []
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
    deadline = time.monotonic() + 300
    while unfinished:
        assert time.monotonic() < deadline
        for record in consumer.consume(10_000, 0.02):
            unfinished.discard(record.partition()) if record.error() else records.append(record)
    consumer.close()
    return records


def wait_for(broker, topic, count):
    """The topic's values, once there are at least so many."""
    records = wait_until(lambda: len(found := consume(broker, topic)) >= count and found, what=f"{count} in {topic}")
    return [json.loads(record.value()) for record in records]


def administer(broker, action, argument):
    admin = AdminClient({"bootstrap.servers": broker})
    return [answer.result() for answer in getattr(admin, action)(argument).values()]


def in_order(rows):
    return sorted(rows, key=lambda row: row["stream"])
