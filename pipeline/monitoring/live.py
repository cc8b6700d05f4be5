"""The live page: one stream as an engineer on call needs to see it."""

from pipeline.monitoring.monitor import Monitor
from pipeline.monitoring.page import Page


def live_page(monitor: Monitor, stream: str) -> Page:
    return Page("priorflow", f"{monitor.status().events:,} events", stream=stream)
