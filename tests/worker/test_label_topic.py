"""Labels by id on a topic of their own."""

import json

from tests.made_up import scored
from tests.support import Worker, wait_until
from tests.worker.kafka_tools import consume, produce, wait_for


def test_an_early_label_waits_through_a_crash_and_one_with_no_event_is_a_dead_letter(kafka, prefix):
    topic, events = f"{prefix}.verdicts", scored(40, streams=8)
    options = "--training-prior", "car=1,truck=1,bus=1", "--label-topic", topic, "--label-id-field", "case"
    labels = [{"case": id, "label": "car", "text": "not an event"} for id in ("e0", "e39", "nobody")]
    with Worker(kafka, prefix, *options) as worker:
        produce(kafka, f"{prefix}.events", events[:20])
        produce(kafka, topic, labels, key=lambda _: None)
        wait_for(kafka, f"{prefix}.predictions", 20)
        worker.wait_until_handled(23)
    with Worker(kafka, prefix, *options):
        produce(kafka, f"{prefix}.events", events[20:])
        assert wait_for(kafka, f"{prefix}.dead-letters", 1) == labels[2:]
        (letter,) = consume(kafka, f"{prefix}.dead-letters")
        assert (dict(letter.headers())["reason"], dict(letter.headers())["topic"]) == (b"id", topic.encode())

        def labels_counted():
            reports = {record.key(): json.loads(record.value()) for record in consume(kafka, f"{prefix}.priors")}
            return sum(report["labels"] for report in reports.values())

        wait_until(lambda: labels_counted() == 2)
