"""`priorflow evaluate SOURCE --paper`."""

import itertools
from collections.abc import Iterator
from typing import Any

lazy from rich.console import Console

from priorflow.pipeline.settings import Settings
lazy from priorflow.pipeline.evaluation.daily_task import StoryDay
lazy from priorflow.pipeline.evaluation.paper_experiments import (
    PAPER_STRAWMAN_F1,
    STORIES_PER_DAY,
    PaperResults,
    run_paper,
)
lazy from priorflow.pipeline.evaluation.terminal import print_table
lazy from priorflow.pipeline.learning.clock import day_of
lazy from priorflow.pipeline.monitoring.page import Table
lazy from priorflow.producers.source import Source


def evaluate_paper(source: Source, settings: Settings, seed: int = 0) -> PaperResults:
    """Run the paper's experiments on a source of stories, and print their tables."""
    topics = source.classes[:-1]  # the last class is every other story
    with Console(stderr=True).status("Reading") as status:
        results = run_paper(_first_stories(source), topics, settings, seed, status.update)
    setup = results.notes[0]
    if source.name == "rcv1" and topics == ("GCAT",):
        results.notes.append(
            f"The paper's strawman has an F1 of {PAPER_STRAWMAN_F1:.1%} on all 365 days with T = 100; "
            f"ours has {results.summary['strawman']:.1%} here."
        )

    summary = [[method, f"{f1:.1%}"] for method, f1 in results.summary.items()]
    title = f"Daily Classification Task on {source.name}: {', '.join(topics)}"
    print_table(Table(title, ["method", "mean daily F1"], summary, "\n".join([setup, *results.notes[2:]]) + "\n"))
    for figure in results.figures:
        lines = zip(figure.x, *figure.series.values(), strict=True)
        rows = [[str(x), *(f"{f1:.1%}" for f1 in scores)] for x, *scores in lines]
        print_table(Table(figure.title, [figure.x_label, *figure.series], rows))
    print_table(results.themes.table())
    return results


def _first_stories(source: Source) -> list[StoryDay]:
    """Each day's first stories. Sources send a day's sample first, and perhaps late labels, so go by the ids."""
    stories: Iterator[tuple[Any, Any]] = (
        *zip(chunk.messages, chunk.truth or (), strict=True) for chunk in source.chunks()
    )
    days = []
    for number, day in itertools.groupby(stories, lambda story: day_of(story[0].time)):
        by_id = {message.id: (message.text, label) for message, label in day}
        first = [by_id[story] for story in sorted(by_id)[:STORIES_PER_DAY]]
        days.append(StoryDay(number, [text for text, _ in first], [label for _, label in first]))
    return days
