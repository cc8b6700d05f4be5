"""Which kind a stream is. A new stream and a saved one are judged alike."""

from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.streams.daily_stream import DailyStream
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.engine.streams.warm_up_stream import WarmUpStream


def new_stream(name: str, setup: Setup, brings_scores: bool) -> Stream:
    """A given classifier serves alone unless a learner is named. Saved examples then stay, for a later start."""
    if setup.settings.learner if setup.classifies else not brings_scores:
        return DailyStream(name, setup)
    return Stream(name, setup) if setup.given else WarmUpStream(name, setup)
