"""`priorflow evaluate`."""

import click


@click.command()
def evaluate() -> None:
    """Compare methods on a stream whose labels are known."""
