"""A confluent-kafka loop that only decodes and encodes each message. It keeps no state and promises nothing."""

import sys

import msgspec
from confluent_kafka import Consumer, Producer

if __name__ == "__main__":
    broker, source, sink = sys.argv[1:]
    reading = {"group.id": sink, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker} | reading)
    producer = Producer({"bootstrap.servers": broker, "queue.buffering.max.messages": 0})
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    consumer.subscribe([source])
    while True:
        for record in consumer.consume(5_000, 0.05):
            producer.produce(sink, encode(decode(record.value())), record.key())
        producer.poll(0)
