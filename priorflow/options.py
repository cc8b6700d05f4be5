"""Options that mean the same in every command, declared once."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pipeline.settings import LEARNERS, OBJECTIVES, TRACKERS, Settings

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def option(flag: str, *names: str, **details: Any) -> Decorator:
    """A click option that can also be set as PRIORFLOW_NAME."""
    return click.option(flag, *names, envvar="PRIORFLOW_" + flag[2:].upper().replace("-", "_"), **details)


def bundle(name: str, kind: type, *options: Decorator) -> Decorator:
    """Add options named after a dataclass's fields, and hand the command one instance of it as `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**arguments: Any) -> Any:
            given = {
                field.name: arguments.pop(field.name) for field in dataclasses.fields(kind) if field.name in arguments
            }
            return command(**arguments, **{name: kind(**given)})

        return functools.reduce(lambda decorated, add: add(decorated), reversed(options), bundled)

    return decorate


AT_LEAST_ONE = click.IntRange(min=1)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)

model_option = option("--model", "model_path", type=EXISTING_FILE, help="A model file made by `priorflow fit`.")
labels_per_day_option = option(
    "--labels-per-day", type=AT_LEAST_ONE, default=Settings.labels_per_day, help="The day's quota of labelled examples."
)
settings_options = bundle(
    "settings",
    Settings,
    option("--tracker", type=click.Choice(TRACKERS), default=Settings.tracker, help="How priors are tracked."),
    option(
        "--forgetting",
        type=click.FloatRange(0, 1, min_open=True),
        default=Settings.forgetting,
        help="The forgetting factor of oem and transfer.",
    ),
    option("--window", type=click.IntRange(1, 100_000), help="Events that transfer, bem and confusion look back on."),
    option("--objective", type=click.Choice(OBJECTIVES), default=Settings.objective, help="What labels maximise."),
    option("--positive", metavar="CLASS", help="The class whose F1 counts."),
    option(
        "--learner",
        type=click.Choice(LEARNERS),
        help="How text and features are learnt each day.  [default: adaptive, unless --model holds a classifier]",
    ),
    labels_per_day_option,
    option("--window-days", type=AT_LEAST_ONE, default=Settings.window_days, help="Days that window trains on."),
    option("--past-models", type=click.IntRange(min=0), default=Settings.past_models, help="Models that tix keeps."),
)
