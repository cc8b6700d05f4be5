import functools
import gzip
import hashlib
import http.server
import re
import tarfile
import threading
import zipfile
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.choices import DAY, Sampling
from priorflow.producers.corpora import download, rcv1_tokens
from priorflow.producers.corpora import reuters as corpus
from priorflow.producers.corpora.rcv1 import rcv1
from priorflow.producers.corpora.reuters import read_articles, reuters
from tests.producers.read_sources import messages_of, truth_of


def article(number, date, topics, text):
    tags = "".join(f"<D>{topic}</D>" for topic in topics)
    return (
        f'<REUTERS TOPICS="YES" LEWISSPLIT="TRAIN" OLDID="9" NEWID="{number}">\n<DATE>{date}</DATE>\n'
        f"<TOPICS>{tags}</TOPICS>\n<PLACES><D>usa</D></PLACES>\n{text}</TEXT>\n</REUTERS>\n"
    )


SGML = (
    article(1, " 2-MAR-1987 10:00:00.50", ["acq", "earn"], "<TEXT>&#2;<TITLE>A &lt;B></TITLE><BODY>Café&#3;</BODY>")
    + article(2, "2-MAR-1987 605:12:19.12", ["acq"], '<TEXT TYPE="BRIEF">&#2;***<TITLE>BRIEF</TITLE>Blah blah')
    + article(3, "1-MAR-1987 09:00:00.00&#5;&#5;F", ["tin"], '<TEXT TYPE="UNPROC">&#2;Plain words&#3;')
    + article(4, "3-MAR-1987 09:00:00.00", [], "<TEXT><TITLE>NO TOPIC</TITLE>")
).encode("latin-1")


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "reut2-000.sgm").write_bytes(SGML)
    with tarfile.open(tmp_path / "reuters21578.tar.gz", "w:gz") as packed:
        packed.add(tmp_path / "reut2-000.sgm", "reut2-000.sgm")
    return tmp_path / "reuters21578.tar.gz"


def test_a_folder_and_an_archive_give_the_stories_with_a_topic_in_time_order(archive):
    stories = messages_of(reuters(archive, [], Sampling()))
    assert stories == messages_of(reuters(archive.parent, [], Sampling()))
    assert [(story.id, story.label, story.text) for story in stories] == [
        (3, "other", "Plain words"),
        (1, "earn", "A <B>\nCafé"),
        (2, "acq", "BRIEF"),
    ]
    assert stories[1].time == datetime(1987, 3, 2, 10, tzinfo=UTC).timestamp() + 0.5
    assert truth_of(reuters(archive, ["acq", "earn"], Sampling())) == ["other", "acq", "acq"]


def test_a_cut_corpus_is_refused(archive):
    archive.write_bytes(archive.read_bytes()[:200])
    (archive.parent / "reut2-000.sgm").write_bytes(SGML[:-30])
    for path, cause in ((archive, "whole"), (archive.parent, "middle of a story")):
        with pytest.raises(PriorflowError, match=cause):
            reuters(path, [], Sampling())


def test_the_download_is_checked_and_kept(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "cache").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, cause in (("missing.tar.gz", "cannot download"), (archive.name, "SHA-256")):
            monkeypatch.setattr(corpus, "URL", f"{address}/{name}")
            with pytest.raises(PriorflowError, match=cause):
                reuters(None, [], Sampling())
            assert not list((tmp_path / "cache").iterdir())
        monkeypatch.setattr(corpus, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
        assert reuters(None, [], Sampling()).total == 3
        archive.unlink()
        assert reuters(None, [], Sampling()).total == 3
        server.shutdown()


def test_the_real_corpus_has_its_published_counts(shared_data):
    articles = list(read_articles(shared_data / "reuters21578"))
    stories = [article.story for article in articles]
    topics = Counter(topic for story in stories for topic in set(story.topics))
    days = [story.time // DAY for story in stories]
    split = Counter(article.attributes["LEWISSPLIT"] for article in articles if article.attributes["TOPICS"] == "YES")
    assert (len(stories), len(set(days)), int((np.diff(days) < 0).sum())) == (21_578, 58, 2)
    assert [sum(len(story.topics) > least for story in stories) for least in (0, 1)] == [11_367, 1_872]
    assert (topics["earn"], topics["acq"]) == (3_987, 2_448)
    assert Counter(article.kind for article in articles) == {"NORM": 19_043, "BRIEF": 1_798, "UNPROC": 737}
    assert (split["TRAIN"], split["TEST"]) == (9_603, 3_299)
    assert not any("&#" in story.text or "\x03" in story.text for story in stories)
    assert all(story.text for story in stories if story.topics)

    source = reuters(shared_data / "reuters21578", [], Sampling())
    times = [message.time for message in messages_of(source)]
    assert len(times) == source.total == 11_367 and times == sorted(times) and len(source.classes) == 8


def test_the_real_corpus_irregular_dates_keep_their_day(shared_data):
    folder = shared_data / "reuters21578"
    text = "".join(file.read_text("latin-1") for file in sorted(folder.glob("*.sgm")))
    irregular = 0
    for stamp, article in zip(re.findall("<DATE>(.*?)</DATE>", text, re.DOTALL), read_articles(folder), strict=True):
        read = datetime.fromtimestamp(article.story.time, UTC).replace(tzinfo=None)
        try:
            assert read == datetime.strptime(stamp.strip(), "%d-%b-%Y %H:%M:%S.%f")
        except ValueError:
            irregular += 1
            assert read.date() == datetime.strptime(stamp.split()[0], "%d-%b-%Y").date()
    assert irregular == 329


def newsitem(number, date, topics, prologue=""):
    codes = "".join(f'<code code="{topic}"><editdetail action="confirmed"/></code>' for topic in topics)
    return (
        f'<?xml version="1.0" encoding="iso-8859-1" ?>{prologue}<newsitem itemid="{number}" id="root" date="{date}">'
        f"<title>UK: Head {number}</title><headline>Head {number}</headline><text><p>Café &amp; bar</p><p>More</p>"
        '</text><metadata><codes class="bip:countries:1.0"><code code="GCAT"/></codes>'
        f'<codes class="bip:topics:1.0">{codes}</codes></metadata></newsitem>'
    ).encode("latin-1")


def test_rcv1_xml_is_read_from_folders_and_zips_in_the_order_of_ids(tmp_path):
    (tmp_path / "disk1" / "19960820").mkdir(parents=True)
    for number, topics in ((10_000, ["GCAT", "GSPO"]), (9_999, ["CCAT"]), (5, []), (10_001, ["MCAT"])):
        (tmp_path / "disk1" / "19960820" / f"{number}newsML.xml").write_bytes(newsitem(number, "1996-08-20", topics))
    with zipfile.ZipFile(tmp_path / "19960821.zip", "w") as day:
        day.writestr("12000newsML.xml", newsitem(12_000, "1996-08-21", ["GCAT"]))
    stories = messages_of(rcv1(tmp_path, ["gcat"], Sampling(stories_per_day=2)))
    assert [(story.id, story.label) for story in stories] == [(9_999, "other"), (10_000, "GCAT"), (12_000, "GCAT")]
    assert stories[0].text == "Head 9999\nCafé & bar\nMore"
    assert [story.time - rcv1_tokens.FIRST_DAY for story in stories] == [0, 0, DAY]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (newsitem(1, "1996-08-20", ["GCAT"])[:-5], "1newsML.xml cannot be read"),
        (newsitem(1, "1996-08-20", ["GCAT"], '<!DOCTYPE a [<!ENTITY b "c">]>'), "entities"),
        (b" " * 5_000_000, "over the limit"),
    ],
    ids=["cut", "entities", "large"],
)
def test_a_bad_xml_story_is_named(tmp_path, content, cause):
    with zipfile.ZipFile(tmp_path / "19960820.zip", "w", zipfile.ZIP_DEFLATED) as day:
        day.writestr("1newsML.xml", content)
    with pytest.raises(PriorflowError, match=cause):
        messages_of(rcv1(tmp_path, [], Sampling()))


def write_tokens(path, ids):
    path.write_bytes(gzip.compress("".join(f".I {n}\n.W\nstem{n} profit\nrose\n\n" for n in ids).encode()))


def test_rcv1_tokens_are_merged_and_dated(tmp_path):
    write_tokens(tmp_path / "lyrl2004_tokens_train.dat.gz", [1, 4])
    write_tokens(tmp_path / "lyrl2004_tokens_test_pt0.dat.gz", [2, 3, 5])
    (tmp_path / "rcv1-v2.topics.qrels").write_text("E11 1 1\nGCAT 1 1\nCCAT 2 1\nGCAT 3 1\nCCAT 4 1\n")
    (tmp_path / "dates.csv").write_text("id,date\n1,1996-08-20\n2,1996-08-21\n3,1996-08-20\n4,1996-08-22\n")
    notices = []
    dated = messages_of(rcv1(tmp_path, ["GCAT"], Sampling(), dates=tmp_path / "dates.csv", say=notices.append))
    assert [(story.id, story.label) for story in dated] == [(1, "GCAT"), (3, "GCAT"), (2, "other"), (4, "other")]
    assert dated[0].text == "stem1 profit\nrose" and "1 stories had no topic" in notices[0]

    cut = messages_of(rcv1(tmp_path, ["GCAT"], Sampling(), say=notices.append))
    assert [(story.time - rcv1_tokens.FIRST_DAY) / DAY for story in cut] == [0, 91, 182, 273]
    assert "365 equal days" in notices[1]


def test_the_real_qrels_and_dates_show_the_weekly_swing(shared_data):
    classes = rcv1_tokens.read_qrels(shared_data / "rcv1" / "rcv1-v2.topics.qrels.gz", ["GCAT"])
    times = rcv1_tokens.read_dates(shared_data / "rcv1" / "estimated-dates.csv.gz")
    ids = np.flatnonzero(classes >= 0)
    weekend = (times[ids] // DAY + 3) % 7 >= 5
    assert len(ids) == 804_414 and len(np.unique(rcv1_tokens.equal_days(ids)[ids])) == 365
    assert [(classes[ids][part] == 0).mean().round(2) for part in (~weekend, weekend)] == [0.27, 0.71]
