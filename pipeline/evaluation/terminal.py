"""Printing results. Users' text is never read as markup or control codes."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from priorflow.pipeline.errors import printable
from priorflow.pipeline.monitoring.page import Page, Table

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "plain": "default"}


def print_table(table: Table, console: Console | None = None) -> None:
    console = console or Console()
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False)
    for number, name in enumerate(table.columns):
        grid.add_column(Text(printable(name)), justify="right" if number else "left", overflow="fold")
    for number, row in enumerate(table.rows):
        grid.add_row(*(Text(printable(cell)) for cell in row), style="bold" if number == table.highlight else None)
    console.print(Text(printable(table.title), "bold"), grid, Text(printable(table.note), "dim"), sep="\n")


def print_page(page: Page, console: Console | None = None) -> None:
    """Print a page's tables, and then its cards as the conclusion."""
    console = console or Console()
    console.print(Text(printable(page.subtitle)), end="\n\n")
    for section in page.sections:
        for table in section.tables:
            print_table(table, console)
    for card in page.cards:
        answer = Text(printable(card.answer), f"bold {_COLOURS[card.tone]}")
        console.print(Text.assemble("\n", printable(card.question), " ", answer, ". ", printable(card.detail)))
