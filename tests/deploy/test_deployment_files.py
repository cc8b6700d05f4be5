"""The deployment files, checked against the product and each other. No container is started."""

import itertools
import re
import shlex
import shutil
import subprocess
import tomllib

import click
import pytest
import yaml

from priorflow.cli import main
from priorflow.pipeline.monitoring.monitor import Monitor
from tests.support import needs, run


@pytest.fixture(scope="module")
def services(root):
    return yaml.safe_load((root / "docker-compose.yml").read_text())["services"]


def mounts(service):
    return {volume.split(":")[1]: volume.split(":")[0] for volume in service.get("volumes", [])}


def test_compose_accepts_the_file(root):
    plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    compose = ["docker", "compose"] if plugin else [needs("docker-compose")]
    result = subprocess.run([*compose, "config", "-q"], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_commands_and_variables_are_the_products(services, tmp_path, monkeypatch):
    def here(text):
        return str(text).replace("/data/", f"{tmp_path}/")

    for step in services["model"]["command"][0].split("&&"):
        program, *arguments = shlex.split(here(step))
        assert program == "priorflow"
        run(*arguments)
    for name in ("worker-1", "worker-2", "traffic", "news"):
        verb, *arguments = services[name]["command"]
        command = main.get_command(click.Context(main), verb)
        variables = services[name]["environment"]
        assert set(variables) <= {parameter.envvar for parameter in command.params}
        with monkeypatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(variable, here(value))
            given = command.make_context(verb, arguments).params  # fails if the model is not where it was written
        assert f"://{given['broker']}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        if verb == "worker":
            assert mounts(services[name])["/data"] == mounts(services["model"])["/data"]
            assert f":{given['http_port']}/readyz" in services[name]["healthcheck"]["test"][-1]


def test_it_is_safe_by_default(root, services):
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert "ports" not in service or "healthcheck" in service
    dockerfile = (root / "Dockerfile").read_text()
    assert re.match(r"FROM python:\d+\.\d+\.\d+", dockerfile)
    assert re.search(r"^USER [1-9]\d*$", dockerfile, re.MULTILINE)
    assert mounts(services["kafka"])[services["kafka"]["environment"]["KAFKA_LOG_DIRS"]] == "kafka"


def test_the_image_gets_what_the_package_is_built_from(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())
    needed = {"pyproject.toml", project["project"]["readme"], *project["project"].get("license-files", [])}
    for package in project["tool"]["hatch"]["build"]["only-include"]:
        needed |= {package, *(link.resolve().name for link in (root / package).iterdir() if link.is_symlink())}
    lines = (root / "Dockerfile").read_text().splitlines()
    assert {path for line in lines if line.startswith("COPY") for path in line.split()[1:-1]} == needed
    assert set(re.findall(r"^!(.+)", (root / ".dockerignore").read_text(), re.MULTILINE)) == needed


def test_mounted_files_point_at_each_other(root, services):
    def mounted(service, path):
        target, source = next(pair for pair in mounts(services[service]).items() if path.startswith(pair[0]))
        return root / (source + path.removeprefix(target))

    prometheus = yaml.safe_load(mounted("prometheus", "/etc/prometheus/prometheus.yml").read_text())
    workers = {name: service for name, service in services.items() if service.get("command") == ["worker"]}
    assert prometheus["scrape_configs"][0]["static_configs"][0]["targets"] == [
        f"{name}:{service['environment']['PRIORFLOW_HTTP_PORT']}" for name, service in workers.items()
    ]
    source = yaml.safe_load(mounted("grafana", "/etc/grafana/provisioning/datasources/prometheus.yml").read_text())
    assert source["datasources"][0]["url"] == "http://prometheus:9090"
    assert source["datasources"][0]["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    provider = yaml.safe_load(mounted("grafana", "/etc/grafana/provisioning/dashboards/priorflow.yml").read_text())
    home = mounted("grafana", services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert list(mounted("grafana", provider["providers"][0]["options"]["path"]).iterdir()) == [home]


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool(root, arguments):
    command = [needs("promtool"), *arguments.split()]
    result = subprocess.run(command, cwd=root / "deploy/prometheus", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_runbook_and_every_metric_is_documented(root, rules):
    manual = (root / "docs/monitoring.md").read_text()
    for rule in rules:
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{rule['alert'].lower()}"
        assert f"### {rule['alert']}\n" in manual
    for metric in Monitor().collect():
        assert f"`{metric.name.removeprefix('priorflow_')}{'_total' * (metric.type == 'counter')}`" in manual


def test_panels_do_not_overlap(dashboard):
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        cell
        for at in places
        for cell in itertools.product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert len(cells) == len(set(cells)) and max(cells)[0] == 23
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(places)
