"""What a page holds. static/page.js draws it, for the live page and for reports alike."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Literal

import msgspec

from priorflow.pipeline.errors import PriorflowError

STATIC = Path(__file__).parent / "static"

Tone = Literal["good", "warn", "bad", "plain"]
Size = Literal["full", "half", "third", "small"]
Values = Sequence[float | None]  # None and NaN leave a gap


class Card(msgspec.Struct):
    question: str
    answer: str
    detail: str = ""
    tone: Tone = "plain"


class Table(msgspec.Struct):
    """Text, for a page or a terminal. The first column names the row."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    highlight: int | None = None  # a row


class Line(msgspec.Struct):
    name: str
    x: Values | list[str]
    y: Values
    low: Values | None = None
    high: Values | None = None
    style: Literal["solid", "dashed", "dotted", "markers", "bars", "diamonds"] = "solid"
    colour: int | None = None  # a place in the palette; -1 is grey and -2 is ink; unset, the line's own place
    legend: bool = True


class Chart(msgspec.Struct):
    title: str
    lines: list[Line]
    x_title: str = ""
    y_title: str = ""
    x_kind: Literal["linear", "log", "time", "category"] = "linear"  # time: Unix seconds
    percent: bool = False
    y_range: tuple[float, float] | None = None
    from_zero: bool = False
    size: Size = "half"
    empty: str = ""  # shown in place of the chart where it has no lines


class Section(msgspec.Struct):
    title: str = ""
    note: str = ""
    tables: list[Table] = []
    charts: list[Chart] = []


class Page(msgspec.Struct):
    title: str
    subtitle: str = ""
    cards: list[Card] = []
    sections: list[Section] = []


def chart_library() -> Path:
    """Find plotly.js in the plotly package without importing it, which would cost a worker memory."""
    package = importlib.util.find_spec("plotly")
    if package is None or package.origin is None:
        raise PriorflowError("charts need the plotly package; install priorflow again, with its dependencies")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def html(scripts: str, policy: str) -> bytes:
    template = Template((STATIC / "page.html").read_text("utf-8"))
    return template.substitute(
        policy=f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; {policy}",
        style=(STATIC / "page.css").read_text("utf-8"),
        scripts=scripts,
    ).encode()


def self_contained(page: Page) -> bytes:
    """The page as one file that needs nothing else."""
    data = msgspec.json.encode(page).decode().replace("<", r"\u003c")  # so that no name can end the script
    scripts = f'<script id="data" type="application/json">{data}</script>' + "".join(
        f"<script>{source.read_text('utf-8')}</script>" for source in (chart_library(), STATIC / "page.js")
    )
    return html(scripts, "script-src 'unsafe-inline'")
