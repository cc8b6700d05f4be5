"""A real Prometheus scrapes a real worker during a replay. The rules are the shipped ones, with minutes as seconds."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager

import yaml

from priorflow.pipeline.kafka.local_kafka import free_port
from tests.support import Worker, needs, run, wait_until
from tests.worker.kafka_tools import consume

GRAFANA_VARIABLES = {"$class": ".*", "$__rate_interval": "5m", "$__range": "30m"}
PERIODS = ("period", "labelled_period")


@contextmanager
def prometheus(folder, rules, worker):
    quick = re.sub(r"\b(\d+)m\b", r"\1s", json.dumps({"groups": [{"name": "quick", "rules": rules}]}))
    (folder / "alerts.yml").write_text(quick)
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": "priorflow", "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def query(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with urllib.request.urlopen(url, timeout=10) as response:
                found = json.load(response)["data"]["result"]
        except OSError:
            return []
        return [one["metric"] | {"value": value} for one in found if math.isfinite(value := float(one["value"][1]))]

    with subprocess.Popen([needs("prometheus"), *flags, "--log.level=warn"], cwd=folder) as server:
        try:
            wait_until(lambda: query("priorflow_ready == 1"), what="the first scrape")
            yield query
        finally:
            server.kill()


def messages(stream, *source):
    lines = run("replay", *source, "--out", "-").stdout.splitlines()
    return [json.dumps(json.loads(line) | {"stream": stream}) for line in lines]


def check_against_summaries(query, published, stream):
    def values(name):
        return {series.get("class"): series["value"] for series in query(f'priorflow_{name}{{stream="{stream}"}}')}

    latest, labelled = (published[stream, values(f"{which}_start_seconds")[None]] for which in PERIODS)
    assert latest["start"] >= sorted(start for name, start in published if name == stream)[-2]
    for end, suffix in {"estimate": "", "low": "_low", "high": "_high"}.items():
        assert values(f"share{suffix}") == {name: share[end] for name, share in latest["shares"].items()}
        assert values(f"accuracy{suffix}") == {None: latest["accuracy"][end]}
        assert values(f"gain{suffix}") == {None: labelled["gain"][end]}
    for name in ("unadjusted_accuracy", "retrain"):
        assert values(name) == {None: latest[name]}
    for name in ("precision", "recall"):
        assert values(name) == {class_name: value for class_name, value in labelled[name].items() if value is not None}


def test_dashboard_and_alerts(kafka, prefix, tmp_path, rules, dashboard):
    def replay(lines):
        (tmp_path / "in.jsonl").write_text("\n".join(lines))
        run("replay", "file", tmp_path / "in.jsonl", "--rate", 2_000, "--broker", kafka, "--prefix", prefix)

    def firing(alert):
        return query(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')

    run("replay", "synthetic", "--holdout-out", tmp_path / "holdout.jsonl")
    run("fit", tmp_path / "holdout.jsonl", "--out", tmp_path / "model")
    steady = ("synthetic", "--drift", "steady", "--events", 3_000)
    news = messages("news", "news", "--days", 6)

    with Worker(kafka, prefix, "--model", tmp_path / "model") as worker, prometheus(tmp_path, rules, worker) as query:
        replay(news[: len(news) // 2] + messages("calm", *steady) + messages("jump", *steady, "--seed", 1))
        wait_until(lambda: query('priorflow_stream_events_total{stream="jump"} == 3000'))
        assert not firing("PriorflowDeadLetters") and not firing("PriorflowWorkerDown")

        shifted = messages("jump", "synthetic", "--drift", "shifted", "--events", 3_000, "--seed", 2)
        stranger = json.dumps({"stream": "calm", "scores": {"bus": 0.5, "tram": 0.5}})
        labelled = (*steady, "--late-labels", 0.3, "--period", 6_000, "--seed", 4)
        judged = messages("broken", *labelled, "--separation", 0.2) + messages("sound", *labelled)
        replay([*shifted, *judged, *messages("calm", *steady, "--seed", 3), *news[len(news) // 2 :], stranger])
        wait_until(lambda: firing("PriorflowDeadLetters"))
        wait_until(lambda: "jump" in [alert["stream"] for alert in firing("PriorflowPriorDrift")])
        assert not query('last_over_time(ALERTS{stream="calm", alertstate="firing"}[1h])')
        assert not query('ALERTS{stream="calm"}')

        wait_until(lambda: len(query('priorflow_stream_events_total{stream=~"sound|broken"} == 3000')) == 2)
        wait_until(lambda: "broken" in [alert["stream"] for alert in firing("PriorflowRetrain")])
        assert not query('last_over_time(ALERTS{stream=~"sound|jump", alertname="PriorflowRetrain"}[1h])')
        records = consume(kafka, f"{prefix}.summaries")
        published = {tuple(json.loads(record.key())): json.loads(record.value()) for record in records}
        for stream in ("sound", "broken"):
            check_against_summaries(query, published, stream)

        queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
        queries += re.findall(
            r"label_values\((.+), \w+\)", "\n".join(v["query"] for v in dashboard["templating"]["list"])
        )
        # With `bool`, a comparison returns its series whether or not it holds. Each alternative must do so by itself.
        for rule in rules[:-1]:
            queries += re.sub(r" ([<>]) ", r" \1 bool ", rule["expr"]).split(" or ")
        for expression in queries:
            expression = expression.replace(
                "$stream", "sound" if re.search("gain|recall|precision", expression) else "news"
            )
            for variable, value in GRAFANA_VARIABLES.items():
                expression = expression.replace(variable, value)
            wait_until(lambda expression=expression: query(expression), 30, expression)

        scraped = worker.get("/metrics")[1]
        assert subprocess.run([needs("promtool"), "check", "metrics"], input=scraped, text=True).returncode == 0
        served = scraped + worker.get("/page.json?stream=news")[1]
        assert not any(json.loads(line)["text"][:30] in served for line in news)

        worker.kill()
        wait_until(lambda: firing("PriorflowWorkerDown"))
