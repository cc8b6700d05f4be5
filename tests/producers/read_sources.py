"""Reading sources as the commands do."""

from click.testing import CliRunner

from priorflow.cli import main
from priorflow.pipeline.messages.fields import Fields
from priorflow.producers.choices import Spelling
from priorflow.producers.files.file_source import file_source
from priorflow.producers.files.reading import Reading
from tests.made_up import decode


def messages_of(source):
    return [decode(raw) for chunk in source.chunks() for raw in chunk.encoded]


def truth_of(source):
    return [label for chunk in source.chunks() for label in chunk.truth]


def read(folder, content, name="data.csv", spelling=None, refused=None, notices=None, **fields):
    """Return a file's examples. Refused lines go to the dict `refused`, or else raise."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    listeners = {"refuse": refused.__setitem__} if refused is not None else {}
    listeners |= {"say": notices.append} if notices is not None else {}
    reading = Reading(Fields(**fields), Spelling(**spelling or {}), "teach", needs_labels=True, **listeners)
    return messages_of(file_source(path, reading))


def invoke(*arguments, fails=False, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert bool(result.exit_code) == fails, result.output
    return result
