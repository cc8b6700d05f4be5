"""Two workers' pages and counters on an Apache Kafka of their own, through a rebalance, a crash and an outage."""

import re
import signal

from playwright.sync_api import expect

from priorflow.pipeline.kafka.local_kafka import free_port, start
from tests.made_up import scored
from tests.support import Worker, needs, wait_until
from tests.worker.kafka_tools import produce

OPTIONS = ("--training-prior", "car=1,truck=1,bus=1", "--partitions", 2)
STREAMS = 8


def counters(worker):
    found = re.findall(r'^priorflow_stream_events_total{stream="(.+)"} (.+)', worker.get("/metrics")[1], re.MULTILINE)
    return {stream: float(events) for stream, events in found}


def test_pages_and_counters_through_a_rebalance_a_crash_and_an_outage(new_tab, tmp_path, prefix):
    needs("java")
    port = free_port()
    with start(port, tmp_path) as broker:
        try:
            with Worker(f"127.0.0.1:{port}", prefix, *OPTIONS) as first:
                stream, tab = rebalance_and_crash(new_tab, first, f"127.0.0.1:{port}", prefix)
                broker.send_signal(signal.SIGSTOP)
                expect(tab.locator("#state")).to_have_text("Kafka is not answering", timeout=20_000)
                expect(tab.get_by_role("alert")).to_contain_text("no answer from Kafka")
                expect(tab.locator("h1")).to_contain_text(stream)
                broker.send_signal(signal.SIGCONT)
                expect(tab.locator("#state")).to_have_text("Ready")
                expect(tab.locator("#trouble")).to_be_hidden()
        finally:
            broker.kill()


def rebalance_and_crash(new_tab, first, kafka, prefix):
    messages = scored(12_500, STREAMS)
    produce(kafka, f"{prefix}.events", messages[:12_000])
    wait_until(lambda: sum(counters(first).values()) == 12_000)
    tab, other = new_tab(), new_tab()
    with Worker(kafka, prefix, *OPTIONS) as second:
        moved = wait_until(lambda: counters(second))
        wait_until(lambda: len(counters(first).keys() ^ moved.keys()) == STREAMS)  # each is on just one worker
        stream = min(moved)
        tab.goto(f"http://127.0.0.1:{first.port}/?stream={stream}")
        expect(tab.locator(".card strong")).to_have_text(["Not here"])
        other.goto(f"http://127.0.0.1:{second.port}/?stream={stream}")
        expect(other.locator("td:first-child")).to_have_count(2)  # days that only the first worker saw
        days = other.locator("td:first-child").all_text_contents()

        produce(kafka, f"{prefix}.events", messages[12_000:])
        wait_until(lambda: second.metric("priorflow_events_total"))
        before = counters(second)
    expect(other.locator("#state")).to_have_text("The worker is not answering", timeout=20_000)

    def caught_up():
        now = counters(first)
        assert all(now[name] >= events for name, events in before.items() if name in now)
        return sum(now.values()) == len(messages)

    wait_until(caught_up)
    expect(tab.locator("td:first-child")).to_have_text(days)
    expect(tab.locator("#state")).to_have_text("Ready")
    return stream, tab
