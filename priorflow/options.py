"""Options that mean the same in every command, declared once."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from priorflow.pipeline.kafka.cluster import SASL_MECHANISMS, SECURITY_PROTOCOLS, Cluster
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.settings import DEFAULT_LABEL_WAIT, LEARNERS, OBJECTIVES, TRACKERS, Settings
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.messages.spelling import class_name, class_names

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def option(flag: str, *names: str, **details: Any) -> Decorator:
    """A click option that can also be set as PRIORFLOW_NAME."""
    return click.option(
        flag, *names, envvar="PRIORFLOW_" + flag[2:].partition("/")[0].upper().replace("-", "_"), **details
    )


def bundle(name: str, kind: type, *options: Decorator) -> Decorator:
    """Add options named after a dataclass's fields, and hand the command one instance of it as `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**arguments: Any) -> Any:
            given = {
                field.name: arguments.pop(field.name) for field in dataclasses.fields(kind) if field.name in arguments
            }
            return command(**arguments, **{name: kind(**given)})

        decorated: Command = bundled
        for add in reversed(options):
            decorated = add(decorated)
        return decorated

    return decorate


class FiniteRange(click.FloatRange):
    """A range that NaN and infinity cannot slip through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number", param, ctx)


class Duration(click.ParamType):
    """Seconds, from a number with a unit."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if isinstance(value, float):
            return value
        found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|d|w)", value.strip())
        if not found or float(found[1]) * _SECONDS[found[2][0]] < 1:
            self.fail(f"{value!r} is not a time of a second or more with its unit, such as 90s, 15m, 1h, 30d or 2w")
        return float(found[1]) * _SECONDS[found[2][0]]


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
PORT = click.IntRange(0, 65_535)
AT_LEAST_ONE = click.IntRange(min=1)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def _class_name(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    return class_name(text)


def _shares(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    try:
        shares = [float(share) for _, _, share in pairs]
    except ValueError:
        shares = []
    if len(shares) < 2 or not all(0 < share < math.inf for share in shares):
        raise click.BadParameter(f"{text!r} is not two or more positive shares or counts, such as ok=0.98,fraud=0.02")
    return dict(zip(class_names([name for name, _, _ in pairs]), shares, strict=True))


def model_options(command: Command) -> Command:
    """Add --model and --training-prior, and hand the command `model`: a Model, or None without either."""

    @option("--model", "model_path", type=EXISTING_FILE, help="A model file made by `priorflow fit`.")
    @option(
        "--training-prior",
        metavar="A=P,B=Q",
        callback=_shares,
        help="In place of a model: the class mix that the scores' classifier was trained on.",
    )
    @trust_option
    @functools.wraps(command)
    def with_model(
        model_path: Path | None, training_prior: dict[str, float] | None, trust: tuple[str, ...], **arguments: Any
    ) -> Any:
        if model_path and training_prior:
            raise click.UsageError("give --model or --training-prior, not both: a model holds its training prior")
        if training_prior:
            return command(**arguments, model=Model.from_training_prior(training_prior))
        return command(**arguments, model=Model.load(model_path, trust) if model_path else None)

    return with_model


trust_option = option(
    "--trust",
    metavar="TYPE",
    multiple=True,
    help="A type of your own that a scikit-learn pipeline may load; repeatable.",
)
labels_per_day_option = option(
    "--labels-per-day", type=AT_LEAST_ONE, default=Settings.labels_per_day, help="The day's quota of labelled examples."
)
settings_options = bundle(
    "settings",
    Settings,
    option("--tracker", type=click.Choice(TRACKERS), default=Settings.tracker, help="How priors are tracked."),
    option(
        "--forgetting",
        type=FiniteRange(0, 1, min_open=True),
        default=Settings.forgetting,
        help="The forgetting factor of oem and transfer.",
    ),
    option("--window", type=click.IntRange(1, 100_000), help="Events that transfer, bem and confusion look back on."),
    option("--objective", type=click.Choice(OBJECTIVES), default=Settings.objective, help="What labels maximise."),
    option("--positive", metavar="CLASS", callback=_class_name, help="The class whose F1 counts."),
    option(
        "--learner",
        type=click.Choice(LEARNERS),
        help="How text and features are learnt each day.  [default: adaptive, unless --model holds a classifier]",
    ),
    labels_per_day_option,
    option("--window-days", type=AT_LEAST_ONE, default=Settings.window_days, help="Days that window trains on."),
    option("--past-models", type=click.IntRange(min=0), default=Settings.past_models, help="Models that tix keeps."),
    option(
        "--summary-period", type=Duration(), default="1h", help="Each stream gets a summary this often, in event time."
    ),
    option(
        "--label-wait", type=Duration(), help="How long an event waits for a label by id, in event time, such as 30d."
    ),
    option(
        "--unlabelled",
        metavar="CLASS",
        callback=_class_name,
        help="The class of an event whose wait ends with no label.",
    ),
)


def _class_list(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    if not text:
        return ()
    return class_names(text.split(","))


field_options = bundle(
    "fields",
    Fields,
    *(
        option(f"--{part}-field", metavar="NAME", help=f"The field or column with the {part}; '' if there is none.")
        for part in ("id", "stream", "time", "label", "text", "features", "scores")
    ),
    option(
        "--classes",
        metavar="A,B",
        callback=_class_list,
        help="Names for scores that come as a list. One probability is that of the second name.",
    ),
)

label_id_option = option(
    "--label-id-field", metavar="NAME", help="The event's id in a label.  [default: as --id-field]"
)


def with_label_wait(settings: Settings, has_labels: bool) -> Settings:
    """A topic or file of labels implies a wait."""
    if has_labels and not settings.label_wait:
        settings = dataclasses.replace(settings, label_wait=DEFAULT_LABEL_WAIT)
    return settings


_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
cluster_options = bundle(
    "cluster",
    Cluster,
    option("--broker", metavar="HOST:PORT", default=Cluster.broker, help="Kafka; separate several with commas."),
    option("--prefix", default=Cluster.prefix, help="Of the topics and the consumer group."),
    option("--input-topic", help="In place of PREFIX.events."),
    option(
        "--label-topic",
        "label_topics",
        multiple=True,
        help="Labels by id come here too; repeatable. Implies --label-wait 30d.",
    ),
    option("--output-topic", help="In place of PREFIX.predictions."),
    option(
        "--partitions", type=click.IntRange(1, 1000), default=Cluster.partitions, help="Of topics that are created."
    ),
    option(
        "--security-protocol",
        type=click.Choice(SECURITY_PROTOCOLS, case_sensitive=False),
        help="[default: SASL_SSL with a user name, SSL with a certificate, otherwise PLAINTEXT]",
    ),
    option(
        "--sasl-mechanism", type=click.Choice(SASL_MECHANISMS, case_sensitive=False), default=Cluster.sasl_mechanism
    ),
    option("--sasl-username"),
    option("--sasl-password", help="Prefer PRIORFLOW_SASL_PASSWORD: a command line is visible to other users."),
    option("--tls-ca", type=_PEM_FILE, help="Certificates to trust, in place of the system's."),
    option("--tls-cert", type=_PEM_FILE, help="This client's certificate."),
    option("--tls-key", type=_PEM_FILE, help="Its private key."),
)
