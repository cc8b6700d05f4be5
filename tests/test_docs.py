"""The manual's examples run, its links lead somewhere, and what it copies from the code is current."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgspec
import pytest

from priorflow.cli import COMMANDS, main
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.refusals import REASONS
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.settings import Settings
from tests.made_up import answered, decode, lines, scored
from tests.schema import schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MESSAGES = (ROOT / "docs" / "messages.md").read_text()


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "console"} & dict(blocks(page.read_text())).keys()],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, tmp_path):
    """In order, in one folder. The Python blocks share their variables."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    program = ["import subprocess as _shell"]
    for language, code in blocks(page.read_text()):
        if language == "python":
            program.append(code)
        elif language == "console":
            for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE):
                program.append(f"_shell.run(['bash', '-o', 'pipefail', '-ec', {command!r}], check=True)")
    result = subprocess.run(
        [sys.executable, "-Werror", "-c", "\n".join(program)],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_options_exist(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text) if not (page.parent / link).exists()] == []
    for name, arguments in re.findall(rf"\bpriorflow ({'|'.join(COMMANDS)})\b((?:\\\n|[^\n`|&;#])*)", text):
        known = {flag for option in main.get_command(None, name).params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", arguments)) <= known | {"--help"}


def test_the_schema_is_current_and_fits_the_examples_and_real_output():
    published = json.loads((ROOT / "docs" / "messages.schema.json").read_text())
    assert published == schema()

    def check(value, kind):
        jsonschema.validate(json.loads(value), {"$ref": f"#/$defs/{kind}", "$defs": published["$defs"]})

    inputs, outputs = (code.splitlines() for language, code in blocks(MESSAGES) if language == "json")
    for line in inputs:
        jsonschema.validate(json.loads(line), published)
        assert decode(line.encode()).id == json.loads(line)["id"]
    engine = Engine(Setup(Settings()))
    for line in [*outputs, *answered(engine, lines([*scored(3), {"text": "no model yet"}])).predictions]:
        check(line, "Prediction")
    for report in engine.reports():
        check(msgspec.json.encode(report), "StreamReport")


def test_every_reason_and_report_field_is_described():
    assert [name for name in (*REASONS, *StreamReport.__struct_fields__) if f"`{name}`" not in MESSAGES] == []
