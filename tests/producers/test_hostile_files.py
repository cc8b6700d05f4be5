"""Damaged files end in messages or in a clear error, and input past a limit is refused in little memory."""

import contextlib
import gzip
import io
import random
import resource
import subprocess
import sys
import zipfile

import duckdb
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.fields import Fields
from priorflow.producers.choices import LABEL_USES, Sampling
from priorflow.producers.corpora.rcv1 import rcv1
from priorflow.producers.corpora.reuters import reuters
from priorflow.producers.files.file_source import file_source
from priorflow.producers.files.reading import Reading
from tests.producers.test_corpora import SGML, newsitem
from tests.producers.test_files import SPELLINGS, parquet
from tests.support import COMMAND

SPLINTERS = [
    *(b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"{", b"}", b"[", b"]", b"<", b"/", b"-", b" ", b"."),
    *(b"NaN", b"1e999", b"null", b"true", b"9" * 400, b"[" * 2_000, b"\\ud800", b"1,234", b"&#99999999999;", b"[1]"),
    *("²".encode(), "٣".encode(), b"99/99/99", b"1 Jan 99999", b"label", b"score", b'{"a":1}', b"24:61"),
]
MORE_FILES = [
    b'{"id":1,"time":"2026-01-01","scores":{"a":0.5,"b":0.5},"label":"a"}\n{"text":"x"}\n{"features":[1,"a"]}\n',
    b'{"id":1,"stream":2,"date":"13/01/2026","p_a":0.5,"p_b":0.5,"y":"a"}\n' * 3,
    b"id,stream,p_a,p_b,label\n1,s,0.5,0.5,a\n2,t,0.25,0.75,b\n",
    b'scores,y\n"[0.5, 0.5]",a\n0.25,b\n',
    b'text,label\n"some, long ""text""\nhere",a\nmore of the same text,b\n',
    b"1,2,a\n3,4,a\n",
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        content[start : start + rng.choice([0, 0, 1, 3, 40])] = rng.choice([*SPLINTERS, b"", rng.randbytes(1)])
    return bytes(content)


def drain(make_source, *arguments):
    """Return how many messages came. Any error but a PriorflowError fails the test."""
    count = 0
    with contextlib.suppress(PriorflowError):
        for chunk in make_source(*arguments).chunks():
            assert all(len(part) == len(chunk.encoded) for part in (chunk.truth, chunk.lines) if part is not None)
            assert not any(b"\n" in message for message in chunk.encoded)
            count += len(chunk.encoded)
    return count


@pytest.mark.parametrize("seed", range(3))
def test_damaged_tables_and_json_lines(seed, tmp_path):
    rng, path, count = random.Random(seed), tmp_path / "file", 0
    files = [text.encode() if isinstance(text, str) else text for text in SPELLINGS.values()] + MORE_FILES * 5
    choices = [Fields(), Fields(), Fields(classes=("a", "b")), Fields(label_field="2"), Fields(time_field="id")]
    for _ in range(700):
        path.write_bytes(damaged(rng.choice(files), rng))
        wants = {"needs_labels": rng.random() < 0.5, "learns": rng.random() < 0.5, "refuse": lambda line, cause: None}
        count += drain(file_source, path, Reading(rng.choice(choices), labels=rng.choice([None, *LABEL_USES]), **wants))
    assert count > 700


def test_damaged_parquet(tmp_path):
    rng, count = random.Random(0), 0
    whole = parquet(tmp_path, "SELECT i, i / 3 AS a, 'w' || i AS b, [i] AS c, i % 2 AS label FROM range(20) t(i)")
    for _ in range(60):
        content = bytearray(whole)
        content[rng.randrange(4, len(whole))] = rng.randrange(256)
        (tmp_path / "file").write_bytes(content)
        count += drain(file_source, tmp_path / "file")
    assert count


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as day:
        day.writestr(zipfile.ZipInfo("1newsML.xml"), content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        {"reut2-000.sgm": SGML},
        {"19960820/1newsML.xml": newsitem(1, "1996-08-20", ["GCAT"])},
        {"19960820.zip": zipped(newsitem(1, "1996-08-20", ["GCAT"]))},
        {
            "t.dat": b".I 1\n.W\nup\n\n.I 2\n.W\ndown\n\n",
            "topics.qrels": b"GCAT 1 1\nCCAT 2 1\n",
            "dates": b"id,date\n1,1996-08-21\n2,1996-08-20\n",
        },
    ],
    ids=["reuters", "xml", "zip", "tokens"],
)
def test_damaged_corpora(files, tmp_path):
    rng, count = random.Random(0), 0
    for _ in range(400):
        victim = rng.choice(list(files))
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(damaged(content, rng) if name == victim else content)
        if "reut2-000.sgm" in files:
            count += drain(reuters, tmp_path, [], Sampling())
        else:
            count += drain(rcv1, tmp_path, ["GCAT"], Sampling(), None, tmp_path / "dates" if "dates" in files else None)
    assert count


def repeated(piece, megabytes):
    """A gzip file may be many members, so a huge one is quick to make."""
    return gzip.compress(piece * (1_000_000 // len(piece))) * megabytes


def under_memory_cap(content, tmp_path, megabytes=300):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))

    (tmp_path / "file").write_bytes(content)
    command = [*COMMAND, "replay", "file", tmp_path / "file", "--out", "-"]
    environment = {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, env=environment, timeout=120)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr[-2000:]
    return result


EVENT = gzip.compress(b'\n{"text":"fine"}\n')
TABLE = gzip.compress(b"a,b,label\n" + b"1,2,x\n" * 300)
NOISE = random.Random(0).randbytes(4_000).hex().encode()


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
@pytest.mark.parametrize(
    ("content", "cause", "survivors"),
    [
        (EVENT + repeated(b"x", 50) + EVENT, "line 3: the message has 50,000,000 bytes", 2),
        (EVENT + repeated(NOISE, 2_000), "no end after", 1),
        (EVENT + repeated(b" " * 99_999 + b"\n", 4_000), "expands more than the limit", 1),
        (TABLE + gzip.compress(b'"') + repeated(NOISE + b'\n","', 500), "row is over the limit", None),
        (gzip.compress(b"1," * 400_000 + b"1\n") * 200, "over 20,000 columns", 0),
        (gzip.compress(b'"1",' * 200_000 + b"1\n") * 200, "over 20,000 columns", 0),
    ],
    ids=["long line", "endless line", "bomb", "endless row", "wide", "wide and quoted"],
)
def test_each_limit_is_refused_under_a_memory_cap(content, cause, survivors, tmp_path):
    result = under_memory_cap(content, tmp_path)
    assert cause in result.stderr
    assert survivors in (None, len(result.stdout.splitlines()))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_a_parquet_bomb_is_refused_under_a_memory_cap(tmp_path):
    query = "SELECT 'fine' AS text UNION ALL SELECT repeat('x', 20000000) FROM range(3)"
    duckdb.sql(f"COPY ({query}) TO '{tmp_path / 'bomb.parquet'}' (COMPRESSION zstd)")
    result = under_memory_cap((tmp_path / "bomb.parquet").read_bytes(), tmp_path, megabytes=800)
    assert "line 2: the message has" in result.stderr and len(result.stdout.splitlines()) == 1
