"""A progress bar for messages on their way."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress
lazy from rich.console import Console

Send = Callable[[list[bytes], list[str]], None]


@contextmanager
def counting(total: int | None, send: Send, description: str = "Sending") -> Iterator[Send]:
    """Yield `send`, wrapped so as to move a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield send
        return
    columns = description, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)

        def counted(messages: list[bytes], keys: list[str]) -> None:
            send(messages, keys)
            bar.advance(task, len(messages))

        yield counted
