"""Which kind a stream is. A new stream and a saved one are judged alike."""

from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.streams.daily_stream import DailyStream
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.engine.streams.warm_up_stream import WarmUpStream


def new_stream(name: str, setup: Setup, brings_scores: bool) -> Stream:
    """While a given classifier serves alone, saved examples stay, for a later start that learns again."""
    if setup.learns(brings_scores):
        return DailyStream(name, setup)
    return Stream(name, setup) if setup.given else WarmUpStream(name, setup)
