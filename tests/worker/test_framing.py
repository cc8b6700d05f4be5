import random

import numpy as np
import pytest
from aiokafka.record.memory_records import MemoryRecords

from priorflow.pipeline.engine.lines import Lines
from priorflow.pipeline.worker.framing import BATCH_BYTES, KeyedLines


@pytest.mark.parametrize("seed", range(6))
def test_another_parser_reads_back_every_record_from_batches_that_kafka_takes(seed):
    rng, batches, expected = random.Random(seed), [], []
    keys = ["k", "é" * 31, "x" * 64, "y" * 1000]
    for _ in range(5):
        sizes = rng.choice([[1], [0, 63, 64, 300], [8191, 8192, 30], [600_000]])
        values = [b"v" * rng.choice(sizes) for _ in range(min(rng.randrange(20_000), 3_000_000 // max(sizes)))]
        numbers = np.array([rng.randrange(len(keys)) for _ in values], np.int64)
        text = np.frombuffer(bytearray(b"\n".join([*values, b""])), np.uint8)
        keyed = KeyedLines(Lines(text, np.flatnonzero(text == ord("\n")) + 1), keys, numbers)
        keyed.add_to(batches, 0, cut := rng.randint(0, len(values)))
        keyed.add_to(batches, cut, len(values))
        expected += [(keys[number].encode(), value) for number, value in zip(numbers, values, strict=True)]
    found = []
    for batch in batches:
        batch._set_producer_state(7, 1, 42)
        parsed = MemoryRecords(built := batch._build()).next_batch()
        assert parsed.validate_crc()
        assert (parsed.producer_id, parsed.base_sequence, parsed.next_offset) == (7, 42, batch.record_count())
        assert len(built) < BATCH_BYTES + 100
        records = list(parsed)
        assert [record.offset for record in records] == list(range(batch.record_count()))
        found += [(record.key, record.value) for record in records]
    assert found == expected
