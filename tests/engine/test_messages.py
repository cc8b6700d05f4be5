import json
import random
import subprocess
import sys

import pytest

from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import decode_events
from priorflow.pipeline.messages.msgpack_codec import pack_events, unpack_events
from priorflow.pipeline.messages.refusals import BadMessage
from tests.made_up import decode, lines, scored, stories


def message(**fields):
    return decode(json.dumps({"text": "x"} | fields).encode())


@pytest.mark.parametrize(
    "time",
    [
        1772331000,
        1772331000.0,
        1772331000000,
        "1772331000",
        "2026-03-01T02:10:00Z",
        "2026-03-01 02:10",
        "2026-03-01T03:10+01:00",
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(time):
    assert message(time=time).time == 1772331000.0


@pytest.mark.parametrize("time", ["yesterday", "01/02/2024", 1e21, -1e15, "nan"])
def test_a_time_that_is_not_one_is_named(time):
    with pytest.raises(BadMessage, match="is not ISO 8601") as caught:
        message(time=time)
    assert caught.value.reason == "time"


@pytest.mark.parametrize(
    ("label", "name"),
    [(1, "1"), ("1", "1"), (1.0, "1"), (" a ", "a"), ("e\u0301", "\u00e9"), (0, "0"), (False, "false"), ("", None)],
)
def test_labels_have_one_spelling(label, name):
    assert message(label=label).label == name


def test_integer_ids_stay_and_integer_streams_are_names():
    assert (message(id=7, stream=3).id, message(id=7, stream=3).stream, message(stream=None).stream) == (
        7,
        "3",
        "default",
    )


@pytest.mark.parametrize("scores", [0.25, [0.75, 0.25], {"ok": 0.75, "fraud": 0.25}])
@pytest.mark.parametrize("path", ["p", "model.out.p", "fraud score"])
def test_scores_of_any_shape_are_found_under_the_users_names(scores, path):
    document = scores
    for step in reversed(path.split(".")):
        document = {step: document}
    fields = Fields(scores_field=path, id_field="tx", stream_field="shop", label_field="", classes=("ok", "fraud"))
    raw = json.dumps(document | {"tx": 5, "shop": "a", "label": "the service's own guess", "id": []}).encode()
    found = decode(raw, fields)
    assert (found.id, found.stream, found.label, found.scores) == (5, "a", None, {"ok": 0.75, "fraud": 0.25})


def test_brackets_inside_text_are_not_nesting():
    assert message(text='[{\\"' * 500).text == '[{\\"' * 500


def test_any_damaged_message_is_refused_or_passes_between_workers_unchanged():
    rng, originals, damaged = random.Random(0), lines([*scored(50, streams=3, labelled=0.2), *stories(1)]), []
    pieces = [
        b'"',
        b"{",
        b"[",
        b"null",
        b"1e999",
        b"-",
        b"\\ud800",
        b"\xff",
        b"\x00",
        b'"stream":7,',
        b'"stream":"",',
        b"9" * 40,
    ]
    for _ in range(20_000):
        raw = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(raw))
            raw[at : at + rng.randint(0, 6)] = rng.choice(pieces)
        damaged.append(bytes(raw))
    events, refused = decode_events(damaged)
    assert sorted([*events.rows, *refused]) == list(range(len(damaged)))
    assert len(events) > 500
    assert all(str(refusal).encode() for refusal in refused.values())
    copy = unpack_events(pack_events(events))
    for column in ("ids", "streams", "times", "labels", "layouts", "scores", "inputs"):
        assert repr(getattr(copy, column).tolist()) == repr(getattr(events, column).tolist())


@pytest.mark.parametrize(
    ("raw", "complaint"),
    [
        ("""b'{"text": "' + b'a' * 200_000_000 + b'"}'""", "the limit is 1,000,000"),
        ("""b'{"text": "a", "x": ' + b'[' * 490_000 + b']' * 490_000 + b'}'""", "nested 490,001 deep"),
        ("""b'{"text": "a", "x": ' + b'[' * 101 + b'"\\\\\\\\' * 300_000""", "nested 102 deep"),
        ("json.dumps({'scores': {str(n): 0.001 for n in range(50_000)}}).encode()", "50,000 classes"),
        ("json.dumps({'scores': [0.001] * 100_000}).encode()", "100,000 classes"),
        ("json.dumps({'scores': 0.5, 'stream': 's' * 900_000}).encode()", "over 256 characters"),
        ("json.dumps({'scores': 0.5, 'id': 's' * 900_000}).encode()", "over 1,024 characters"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_each_limit_is_refused_under_a_memory_cap(raw, complaint):
    program = f"""
import json, psutil, resource
from tests.made_up import Engine, Settings, Setup, answered
raw = {raw}
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 100_000_000,) * 2)
print(answered(Engine(Setup(Settings())), [raw]).rejected)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert "reason='limit'" in printed
    assert complaint in printed
