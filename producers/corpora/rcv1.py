"""RCV1, the paper's "Reuters2000": the licensed XML, or the free tokens of Lewis, Yang, Rose and Li (2004)."""

from collections.abc import Callable, Sequence
from pathlib import Path

from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.choices import Sampling
from priorflow.producers.corpora import rcv1_tokens, rcv1_xml
from priorflow.producers.source import Source

# Nearly every story is under one of the four roots of the topic tree; with these three, `other` is CCAT.
DEFAULT_TOPICS = ("GCAT", "ECAT", "MCAT")


def rcv1(
    path: Path,
    topics: Sequence[str],
    sampling: Sampling,
    qrels: Path | None = None,
    dates: Path | None = None,
    say: Callable[[str], None] = lambda notice: None,
) -> Source:
    topics = tuple(dict.fromkeys(topic.upper() for topic in topics))
    if days := rcv1_xml.find_days(path):
        if qrels or dates:
            raise PriorflowError(f"{path} is XML, which has its own topics and dates; leave out --qrels and --dates")
        return rcv1_xml.xml_source(days, topics or DEFAULT_TOPICS, sampling)
    files = sorted(path.rglob("[!.]*.dat*")) if path.is_dir() else [path]
    if not files:
        raise PriorflowError(
            f"{path} has no RCV1: expected YYYYMMDD folders or zips of *newsML.xml, or lyrl2004_tokens_*.dat.gz"
        )
    qrels = qrels or min((path if path.is_dir() else path.parent).glob("*topics.qrels*"), default=None)
    if not qrels:
        raise PriorflowError("token files have no topics; give rcv1-v2.topics.qrels.gz with --qrels")
    return rcv1_tokens.token_source(files, qrels, dates, topics or DEFAULT_TOPICS, sampling, say)
