"""The `priorflow` command."""

import importlib
import signal
import sys

import click

from priorflow.pipeline.errors import PriorflowError, printable

COMMANDS = ("demo", "broker", "worker", "replay", "tail", "fit", "predict", "evaluate")


class Commands(click.Group):
    """Finds command NAME as the function NAME in `priorflow.commands.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"priorflow.commands.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        # SIGTERM unwinds as Ctrl-C does, so that no draft file or child process is left behind.
        before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (PriorflowError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error
        finally:
            signal.signal(signal.SIGTERM, before)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="priorflow")
def main() -> None:
    """Keep a classifier right while the class mix of its stream changes.

    Any option can also be set in the environment: --broker as PRIORFLOW_BROKER, and so on.
    """
