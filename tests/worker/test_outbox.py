import asyncio

import pytest
from aiokafka.protocol.produce import ProduceRequest

from priorflow.pipeline.worker.outbox import Outbox
from priorflow.pipeline.worker.requests import encode_requests_flat


class Recorder:
    """A producer that fails at the batch "lost", which a broker cannot be made to do."""

    def __init__(self):
        self.rounds = []

    async def deliver(self, topic, batches):
        await asyncio.sleep(0)
        if "lost" in batches.values():
            raise ConnectionError
        self.rounds.append(batches)
        return [0] * len(batches)


def send(batches_by_partition):
    async def run():
        outbox = Outbox(producer, "topic", 2)
        for partition, batches in batches_by_partition.items():
            outbox.batches(partition).extend(batches)
            outbox.when_delivered(lambda partition=partition: delivered.append((partition, len(producer.rounds))))
        tasks = [asyncio.create_task(outbox.run()), asyncio.create_task(outbox.delivered())]
        (done,), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.exception()

    producer, delivered = Recorder(), []
    return asyncio.run(run()), producer.rounds, delivered


def test_batches_leave_in_order_and_count_as_delivered_only_then():
    assert send({0: "a", 1: "xyz"}) == (None, [{0: "a", 1: "x"}, {1: "y"}, {1: "z"}], [(0, 1), (1, 3)])


def test_nothing_follows_a_failure():
    failure, rounds, delivered = send({0: ["a", "lost", "c"]})
    assert (type(failure), rounds, delivered) == (ConnectionError, [{0: "a"}], [])


@pytest.mark.parametrize("version", ProduceRequest._CLASSES)
def test_a_flat_request_has_the_bytes_of_aiokafka_s_own(version):
    encode_requests_flat()
    topics = [("été", [(0, b"one"), (7, bytearray(300))]), ("empty", [])]
    request = ProduceRequest(None, -1, 30_000, topics).build(version)
    assert request.encode() == version.SCHEMA.encode([request.get_item(name) for name in version.SCHEMA.names])
