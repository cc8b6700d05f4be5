from priorflow.pipeline.engine.local_run import LocalRun
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.json_codec import decode_events
from priorflow.pipeline.settings import Settings
from tests.made_up import MIDNIGHT, lines, stories

DAY = 86_400


def test_a_stream_that_relearns_each_morning_is_not_told_to_retrain():
    """Each day has new words, so its examples find yesterday's model wrong, and its events are served well."""
    run = LocalRun(Setup(Settings(summary_period=DAY, learner="strawman")))
    for day in range(6):
        messages = stories(1, per_day=300, labels_per_day=100, seed=day)
        dated = [message | {"time": MIDNIGHT + day * DAY + place} for place, message in enumerate(messages)]
        run.process(decode_events(lines(dated))[0], lambda row: ("", row))
    assert [(summary.labels, summary.retrain) for summary in run.summaries()][1:] == [(100, False)] * 5
