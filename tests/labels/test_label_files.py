"""`predict` with labels by id, as a user runs it."""

import json
from datetime import UTC, datetime

import pytest

from tests.made_up import calibration, labelled_later, lines, scored
from tests.support import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    calibration().save(folder / "model")
    return folder


def predict(folder, messages, *options, check=True):
    (folder / "events.jsonl").write_bytes(b"\n".join(lines(messages)))
    return run("predict", folder / "events.jsonl", "--model", folder / "model", *options, check=check)


def test_a_label_file_counts_each_label_once_its_time_has_come(folder):
    examples = scored(2000, labelled=0.3)
    events = [message for message in labelled_later(examples, delay=1) if "scores" in message]
    halfway = datetime.fromtimestamp(events[1000]["time"], UTC)
    rows = [f"{row['id']};{halfway:%Y-%m-%d %H:%M:%S};{row['label']}" for row in examples[:1000] if "label" in row]
    (folder / "labels.csv").write_text("\n".join(["Case;Time;Label", *rows, *rows]))
    options = "--label-file", folder / "labels.csv", "--label-id-field", "Case", "--summaries", folder / "hours.jsonl"
    alone, taught = (predict(folder, events, *more).stdout.splitlines() for more in ((), options))
    assert alone[:1000] == taught[:1000]
    assert alone[1020:] != taught[1020:]
    hours = list(map(json.loads, (folder / "hours.jsonl").read_text().splitlines()))
    assert [hour["events"] for hour in hours] == [360] * 5 + [200]
    assert sum(hour["labels"] for hour in hours) == len(rows)


@pytest.mark.parametrize(
    ("options", "cause"), [((), "give --label-wait"), (("--label-wait", "1h"), "its id is unknown")]
)
def test_a_label_with_no_event_is_named_and_the_rest_are_answered(folder, options, cause):
    result = predict(folder, [*scored(3), {"id": "nobody", "label": "car"}], *options, check=False)
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 3)
    assert "events.jsonl, line 4" in result.stderr
    assert cause in result.stderr


def test_labels_of_one_class_are_set_aside_and_the_notice_names_the_option_that_uses_them(folder):
    examples = scored(6000, labelled=1, prior=(0.1, 0.45, 0.45))
    messages = [message for message in labelled_later(examples, delay=100) if message.get("label", "car") == "car"]
    notice = predict(folder, messages, "--label-wait", "1h").stderr
    assert "labels of ['car'] seem to be given by outcome" in notice
    assert "--unlabelled" in notice
