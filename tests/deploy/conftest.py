import json
from pathlib import Path

import pytest
import yaml


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def rules(root):
    return yaml.safe_load((root / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="session")
def dashboard(root):
    return json.loads((root / "deploy/grafana/dashboards/priorflow.json").read_text())
