"""The arguments and options that choose a source, for every command that reads one."""

import dataclasses
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from priorflow.options import (
    AT_LEAST_ONE,
    EXISTING_FILE,
    Command,
    Decorator,
    FiniteRange,
    bundle,
    field_options,
    option,
)
from priorflow.pipeline.errors import PriorflowError, printable
from priorflow.pipeline.limits import MAX_CLASSES, MAX_STREAMS
from priorflow.pipeline.messages.fields import Fields
from priorflow.producers.choices import DRIFTS, LABEL_USES, NEWS_DRIFTS, Pace, Sampling, Spelling, Traffic
lazy from priorflow.producers.corpora.rcv1 import rcv1
lazy from priorflow.producers.corpora.reuters import reuters
lazy from priorflow.producers.files.file_source import file_source
lazy from priorflow.producers.files.reading import Reading, stop_at
lazy from priorflow.producers.source import Chunk, Source
lazy from priorflow.producers.synthetic.gaussian import synthetic
lazy from priorflow.producers.synthetic.news import news

_SPELLING_OPTIONS = {
    "encoding": {"default": Spelling.encoding, "help": "Of a file, such as utf-16 or cp1252."},
    "date_order": {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "For a file's dates such as 01/02/2026."},
    "decimal": {"type": click.Choice(["point", "comma"]), "help": "For a file's numbers such as 1,234."},
}
_LABELS_OPTION = {
    "labels": {
        "type": click.Choice(LABEL_USES),
        "help": "A file's labels: hide them, send each after its row, or let labelled rows teach and get no "
        "prediction.  [default: teach for messages; for a table, hide, or after if `predict` has no model]",
    }
}
_STORY_OPTIONS = {
    "topic": {"multiple": True, "metavar": "NAME", "help": "One topic against the rest; or several, with commas."},
    "days": {"type": AT_LEAST_ONE, "help": "Only the first days of stories."},
    "stories_per_day": {"type": AT_LEAST_ONE, "help": "Only the first stories of each day."},
    "hindsight": {"is_flag": True, "help": "Send the rest of each day's labels at its end."},
}
_RCV1_OPTIONS = {
    "qrels": {"type": EXISTING_FILE, "help": "rcv1 tokens: the topics file.  [default: the one in PATH]"},
    "dates": {"type": EXISTING_FILE, "help": "rcv1 tokens: a CSV of id and date.  [default: 365 equal days]"},
}
_TRAFFIC_OPTIONS = {
    "events": {"type": AT_LEAST_ONE, "default": Traffic.events, "help": "synthetic: over all streams."},
    "streams": {"type": click.IntRange(1, MAX_STREAMS), "default": Traffic.streams, "help": "synthetic: how many."},
    "period": {"type": AT_LEAST_ONE, "default": Traffic.period, "help": "synthetic: a stream's events per day."},
    "separation": {"type": FiniteRange(0, 100), "default": Traffic.separation, "help": "synthetic: between classes."},
    "emit": {"type": click.Choice(["scores", "features"]), "default": Traffic.emit, "help": "synthetic: the input."},
    "late_labels": {
        "type": FiniteRange(0, 1),
        "default": 0.0,
        "help": "synthetic, evaluate file: the share labelled later.",
    },
    "label_delay": {
        "type": click.IntRange(0, 100_000),
        "default": Traffic.label_delay,
        "help": "synthetic, evaluate file: events until a late label.",
    },
    "holdout_size": {"type": click.IntRange(2, 1_000_000), "help": "synthetic, evaluate file: examples to fit on."},
}
_RANDOM_OPTIONS = {
    "seed": {"type": click.IntRange(min=0), "default": 0, "help": "Of everything that is drawn at random."},
    "drift": {
        "type": click.Choice(list(dict.fromkeys(DRIFTS + NEWS_DRIFTS))),
        "metavar": "KIND",
        "help": f"synthetic: {', '.join(DRIFTS)}. news: {', '.join(NEWS_DRIFTS)}.  [default: the first]",
    },
}
_FILE_OPTIONS = _SPELLING_OPTIONS | _LABELS_OPTION
_ALL_OPTIONS = _RANDOM_OPTIONS | _TRAFFIC_OPTIONS | _STORY_OPTIONS | _RCV1_OPTIONS | _FILE_OPTIONS
_FIELD_NAMES = [field.name for field in dataclasses.fields(Fields)]
_OPTIONS_OF = {
    "synthetic": {*_RANDOM_OPTIONS, *_TRAFFIC_OPTIONS, "classes"},
    "news": {*_RANDOM_OPTIONS, *_STORY_OPTIONS},
    "reuters": {"seed", *_STORY_OPTIONS},
    "rcv1": {"seed", *_STORY_OPTIONS, *_RCV1_OPTIONS},
    "file": {"seed", *_FILE_OPTIONS, *_FIELD_NAMES},
}
_EVALUATING_OPTIONS = {"late_labels", "label_delay", "holdout_size"}  # `evaluate file` reads them for itself
_MOST_REFUSALS_SHOWN = 20

pace_options = bundle(
    "pace",
    Pace,
    option("--rate", type=FiniteRange(min=1e-6), help="Messages a second.  [default: flat out]"),
    option("--speed", type=FiniteRange(min=1e-6), help="A multiple of event time: 86400 is a day a second."),
)


def source_options(default: str | None = None, evaluating: bool = False) -> Decorator:
    """Add SOURCE [PATH] and their options, and hand the command `source`.

    With `evaluating`, a file's rows come without their labels, which are the chunks' truth.
    """
    options = {name: details for name, details in _ALL_OPTIONS.items() if name != "labels" or not evaluating}
    optional: dict[str, Any] = {"default": default, "metavar": "[SOURCE]"} if default else {"metavar": "SOURCE"}

    def decorate(command: Command) -> Command:
        @click.argument("kind", type=_Kinds(list(_OPTIONS_OF)), **optional)
        @click.argument("path", required=False, type=click.Path(exists=True, allow_dash=True, path_type=Path))
        @_add(options)
        @field_options
        @functools.wraps(command)
        def with_source(kind: str, path: Path | None, fields: Fields, **arguments: Any) -> Any:
            given = {name: arguments.pop(name) for name in options}
            _refuse_strays(kind, path, _EVALUATING_OPTIONS if evaluating and kind == "file" else set())
            if kind != "file":
                return command(**arguments, source=_made_source(kind, path, fields, given))
            wants = {"labels": "hide", "needs_labels": True} if evaluating else {}
            with _file_source(Path(path or ""), fields, given | wants, arguments) as source:
                return command(**arguments, source=source)

        return with_source

    return decorate


def file_options(command: Command, fitting: bool = False) -> Command:
    """Add FILE and its options, and hand the command `source`. With `fitting`, a bad line stops the command."""
    options = _SPELLING_OPTIONS if fitting else _FILE_OPTIONS
    wants = {"labels": "teach", "needs_labels": True, "strict": True} if fitting else {}

    @click.argument("file", type=EXISTING_FILE)
    @_add(options)
    @field_options
    @functools.wraps(command)
    def with_file(file: Path, fields: Fields, **arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in options}
        with _file_source(file, fields, given | wants, arguments) as source:
            return command(**arguments, source=source)

    return with_file


examples_file_options = functools.partial(file_options, fitting=True)


def label_source(path: Path, id_field: str | None) -> Source:
    """A file of labels by id, spelt as the command's FILE is. A bad line stops the command."""
    _refuse_overwriting(path)
    given = click.get_current_context().params
    fields = dataclasses.replace(_chosen(Fields, given).of_labels(id_field), time_field=None)

    def refuse(line: int, cause: str) -> None:
        raise PriorflowError(f"{path.name}, line {line}: {cause}")

    return file_source(path, Reading(fields, _chosen(Spelling, given), only_labels=True, say=say, refuse=refuse))


def say(notice: str) -> None:
    click.echo(printable(notice), err=True)


class _Kinds(click.Choice):  # type: ignore[type-arg]
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value not in self.choices and Path(value).is_file():
            self.fail(f"to read a file, put the word `file` before it: file {printable(value)}", param, ctx)
        return super().convert(value, param, ctx)


def _add(options: dict[str, Any]) -> Decorator:
    added = [option("--" + name.replace("_", "-"), **details) for name, details in options.items()]
    return lambda command: functools.reduce(lambda decorated, add: add(decorated), reversed(added), command)


def _refuse_strays(kind: str, path: Path | None, also: set[str]) -> None:
    context = click.get_current_context()
    for name in (*_ALL_OPTIONS, *_FIELD_NAMES):
        if name not in _OPTIONS_OF[kind] | also and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            owners = " and ".join(source for source, names in _OPTIONS_OF.items() if name in names)
            raise click.UsageError(f"--{name.replace('_', '-')} is for {owners}, not for {kind}")
    if path and kind in ("synthetic", "news"):
        raise click.UsageError(f"{kind} takes no PATH; to read {path}, use the source `file`")
    if not path and kind in ("rcv1", "file"):
        raise click.UsageError(f"{kind} needs a PATH")


def _chosen[Choices](kind: type[Choices], given: dict[str, Any]) -> Choices:
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in given.items() if name in names and value is not None})


def _made_source(kind: str, path: Path | None, fields: Fields, given: dict[str, Any]) -> Source:
    if kind == "synthetic":
        return synthetic(_chosen(Traffic, given | {"classes": _synthetic_classes(fields.classes)}))
    labels_per_day = click.get_current_context().params.get("labels_per_day")
    sampling = _chosen(Sampling, given | {"labels_per_day": labels_per_day})
    topics = [name.strip() for names in given["topic"] for name in names.split(",") if name.strip()]
    if kind == "news":
        return news(given["drift"] or NEWS_DRIFTS[0], topics, sampling)
    if kind == "reuters":
        return reuters(path, topics, sampling, say)
    return rcv1(Path(path or ""), topics, sampling, given["qrels"], given["dates"], say)


def _synthetic_classes(names: tuple[str, ...]) -> tuple[str, ...] | None:
    """`--classes 10` is a number of classes."""
    if len(names) != 1 or not names[0].isdecimal():
        return names or None
    if int(names[0]) > MAX_CLASSES:
        raise PriorflowError(f"--classes {names[0]} is more than the limit of {MAX_CLASSES:,}")
    return tuple(f"c{number + 1}" for number in range(int(names[0])))


def _refuse_overwriting(path: Path) -> None:
    given = click.get_current_context().params
    inputs = [file for file in (path, given.get("pipeline"), given.get("model_path")) if file and file.is_file()]
    for name in ("out", "report", "summaries"):
        output = given.get(name)
        if output and output.is_file() and any(map(output.samefile, inputs)):
            raise click.UsageError(f"--{name} {output} is also an input, which would be lost; choose another name")


@contextmanager
def _file_source(path: Path, fields: Fields, given: dict[str, Any], arguments: dict[str, Any]) -> Iterator[Source]:
    """Lines that the reader refuses are named as they come, and fail the command once it has done the rest."""
    _refuse_overwriting(path)
    refused, last_refused = 0, 0

    def refuse(line: int, cause: str) -> None:
        nonlocal refused, last_refused
        refused, last_refused = refused + 1, line
        if refused <= _MOST_REFUSALS_SHOWN:
            say(f"line {line}: {cause}")

    model = arguments.get("model")
    classifier = model.classifier if model else arguments.get("pipeline")
    reading = Reading(
        fields=fields,
        spelling=_chosen(Spelling, given),
        labels=given["labels"],
        needs_labels=given.get("needs_labels", False),
        learns="model" in arguments and not model,
        model_classes=model.classes if model else (),
        model_features=getattr(classifier, "feature_names", ()),
        model_check=classifier.check if classifier else None,
        model_names_scores=model.calibration.fitted if model else False,
        say=functools.cache(say),  # once, however often the file is read
        refuse=stop_at if given.get("strict") else refuse,
    )
    source = file_source(path, reading)

    def chunks() -> Iterator[Chunk]:
        used = False
        for chunk in source.chunks():
            used = used or bool(chunk.messages)
            yield chunk
        if refused and not used:  # raised within the command, so that an earlier output stays
            raise PriorflowError(f"no line of {source.name} could be read")

    yield dataclasses.replace(source, chunks=chunks)
    if refused:
        lines = "1 line" if refused == 1 else f"{refused:,} lines"
        raise PriorflowError(f"{lines} could not be read and had to be left out; the last is line {last_refused}")
