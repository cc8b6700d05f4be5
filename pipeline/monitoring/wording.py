"""Figures and names as the live page writes them."""

import re

import numpy as np

from priorflow.pipeline.messages.summary import Interval


def percent(value: float) -> str:
    """
    >>> percent(0.784), percent(0.0213), percent(0.00042), percent(0.998), percent(0)
    ('78%', '2.1%', '0.04%', '99.8%', '0%')
    """
    nearest_end = min(value, 1 - value)
    decimals = 0 if 0.0995 <= value <= 0.99 or nearest_end <= 0 else 1 if nearest_end >= 0.001 else 2
    return format(value, f".{decimals}%")


def percent_range(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def points(value: float) -> str:
    return f"{100 * value:+z.1f}"


def points_range(interval: Interval) -> str:
    return f"{points(interval.low)} to {points(interval.high)}"


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "label"), count(1200, "label")
    ('1 label', '1,200 labels')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))


def moment(seconds: float) -> str:
    """
    >>> moment(1772330400)
    '2026-03-01 02:00 UTC'
    """
    return f"{np.datetime64(int(seconds), 's').astype('datetime64[m]')} UTC".replace("T", " ", 1)


def natural(name: str) -> list[str | tuple[int, str]]:
    """A key that sorts numbers by their value.

    >>> sorted(["gate-10", "Gate-9", "2", "gate-008"], key=natural)
    ['2', 'gate-008', 'Gate-9', 'gate-10']
    """
    pieces = re.split(r"0*([0-9]+)", name.casefold())
    return [(len(piece), piece) if place % 2 else piece for place, piece in enumerate(pieces)]
