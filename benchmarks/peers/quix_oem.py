"""Quix Streams with its default settings: online EM, with each stream's prior in its state store."""

import sys

from quixstreams import Application

FORGETTING = 0.01


def adjust(event, state):
    scores = event["scores"]
    prior = state.get("prior") or dict.fromkeys(scores, 1 / len(scores))
    joint = {name: score * prior[name] for name, score in scores.items()}
    total = sum(joint.values())
    posterior = {name: share / total for name, share in joint.items()}
    state.set("prior", {name: share + FORGETTING * (posterior[name] - share) for name, share in prior.items()})
    return {
        "id": event["id"],
        "stream": event["stream"],
        "time": event["time"],
        "label": max(posterior, key=posterior.get),
        "probabilities": posterior,
        "prior": prior,
        "unadjusted_label": max(scores, key=scores.get),
        "model": "oem",
    }


if __name__ == "__main__":
    broker, source, sink = sys.argv[1:]
    app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="WARNING")
    app.dataframe(app.topic(source)).apply(adjust, stateful=True).to_topic(app.topic(sink))
    app.run()
