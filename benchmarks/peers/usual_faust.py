"""A Faust agent as its tutorial writes one: a table write and a send per event, here for a running mean."""

import sys

import faust

if __name__ == "__main__":
    broker, source, sink = sys.argv[1:]
    app = faust.App(sink, broker=f"kafka://{broker}", topic_partitions=8, web_enabled=False)
    means, out = app.Table("means"), app.topic(sink)

    @app.agent(app.topic(source))
    async def track(events):
        async for event in events:
            mean = means.get(event["stream"], event["scores"])
            means[event["stream"]] = {name: 0.99 * mean[name] + 0.01 * p for name, p in event["scores"].items()}
            await out.send(key=event["stream"], value=event | {"prior": mean})

    sys.argv[1:] = ["worker", "--without-web"]
    app.main()
