"""A finished comparison as a page, which is printed and can be saved as HTML."""

from collections.abc import Sequence

import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.blocks import FEWEST_ROWS
from priorflow.pipeline.evaluation.comparison import ORACLE, Comparison
from priorflow.pipeline.evaluation.scoreboard import Scoreboard, figure
from priorflow.pipeline.evaluation.verdict import admit_left_out, compare, constant_answer, doubt_the_scores, verdict
from priorflow.pipeline.monitoring.charts import INK
from priorflow.pipeline.monitoring.page import Card, Chart, Line, Page, Section, Table
lazy from priorflow.pipeline.evaluation.paper_experiments import PaperResults

STRETCHES = 20


def trackers_page(name: str, comparison: Comparison) -> Page:
    table, board = _table("Trackers", comparison), comparison.board
    _insert_column(table, "prior error", [comparison.prior_error(method) for method in board.methods], ".4f")
    table.note += (
        " Prior error: the mean total variation distance of the applied prior from the true one."
        " 'none' only calibrates."
    )
    featured = comparison.featured.name
    cards = [compare(f"Does '{featured}' beat the classifier alone?", board, board.methods.index(featured), 0)]
    return _page(name, f"Every tracker on {name}, whose true prior is known.", comparison, table, cards)


def learners_page(name: str, comparison: Comparison) -> Page:
    table, board = _table("Daily learners", comparison), comparison.board
    last = len(board.methods) - 1
    _insert_column(table, "daily F1", [board.mean_daily_f1(method) for method in range(last + 1)], ".3f")
    table.note += " Daily F1: the mean over days."
    cards = []
    if last:
        question = f"Does '{board.methods[last]}' beat the strawman?"
        cards.append(compare(question, board, last, 0))
    if comparison.featured.settings.tracker != "none":
        cards.append(compare("Does tracking add to the learner?", board, last, last - 1))
    subtitle = f"Daily learners on {name}, with {comparison.featured.settings.labels_per_day:,} labels a day."
    return _page(name, subtitle, comparison, table, cards)


def file_page(name: str, comparison: Comparison, holdout: int | None) -> Page:
    table, model = _table("With and without priorflow", comparison), comparison.model
    if late := comparison.methods[-1].late_labels:
        table.note += f" Late labels come {late.delay:,} rows after their events."
    origin = "The model was given" if holdout is None else f"The first {holdout:,} rows made the model"
    subtitle = f"{origin}, and rows were predicted in the file's order."
    page = _page(name, subtitle, comparison, table, verdict(comparison.board))
    actual = comparison.board.totals[0].actual
    if model and (unknown := [label for label in actual if label not in model.classes]):
        if len(unknown) == len(actual):
            raise PriorflowError(
                f"the labels, such as {unknown[0]!r}, match none of the model's classes {list(model.classes)[:10]}; "
                "check --label-field"
            )
        detail = (
            f"{sum(actual[label] for label in unknown):,} rows have a class that it lacks, such as '{unknown[0]}', and "
            "count as errors for every method. Fit it on examples of every class."
        )
        page.cards.append(Card("Does the model know every class?", "No", detail, "warn"))
    return page


def paper_page(name: str, topics: Sequence[str], results: PaperResults) -> Page:
    rows = [[method, figure(score, ".3f")] for method, score in results.summary.items()]
    notes = " ".join(note for note in results.notes if note != results.themes.describe())
    table = Table(f"Daily Classification Task: {', '.join(topics)}", ["method", "mean daily F1"], rows, notes)
    charts = [
        Chart(
            shown.title,
            [Line(method, shown.x, scores, style="markers") for method, scores in shown.series.items()],
            shown.x_label,
            shown.y_label,
            x_kind="log" if min(shown.x, default=0) > 0 else "linear",
        )
        for shown in results.figures
    ]
    subtitle = f"The protocol of the paper on temporal inductive transfer, for {', '.join(topics)}."
    sections = [Section(tables=[table], charts=charts), Section(tables=[results.themes.table()])]
    return Page(f"priorflow: {name}", subtitle, sections=sections)


def demo_page(name: str, board: Scoreboard) -> Page:
    """The board ends with a worker's unadjusted and served labels. A frozen learner's may come before them."""
    served = len(board.methods) - 1
    table = board.table("What the worker answered", highlight=served)
    cards = [compare("Does adjusting help?", board, served, served - 1)]
    if served > 1:
        table.note += " Frozen: the same learner, unadjusted, with no label after the day of its first model."
        cards.insert(0, compare("Does daily learning help?", board, 1, 0))
    return Page(f"priorflow: {name}", f"{name}, through Kafka and Faust.", cards, [Section(tables=[table])])


def _table(title: str, comparison: Comparison) -> Table:
    board = comparison.board
    if not board.blocks.rows:
        if comparison.rejected:
            cause = f"{comparison.rejected:,} were refused, the first at {comparison.first_rejection}"
        elif comparison.model is None:
            cause = "no unlabelled story came after a first model; take more days, or lower --labels-per-day"
        elif board.unanswered:
            cause = "the model only calibrates scores, and the rows have none; name them with --scores-field"
        else:
            cause = "no row has a label; check --label-field"
        raise PriorflowError(f"no event could be scored: {cause}")
    return board.table(title, highlight=board.methods.index(comparison.featured.name))


def _insert_column(table: Table, name: str, values: list[float], spec: str) -> None:
    table.columns.insert(1, name)
    for row, value in zip(table.rows, values, strict=True):
        row.insert(1, "" if np.isnan(value) else format(value, spec))


def _page(name: str, subtitle: str, comparison: Comparison, table: Table, cards: list[Card]) -> Page:
    if comparison.board.blocks.rows >= FEWEST_ROWS:
        doubt_the_scores(cards, comparison.agreement.standard_errors)
    cards += constant_answer(comparison.board)
    if comparison.rejected:
        detail = f"{comparison.rejected:,} were refused and left out, the first at {comparison.first_rejection}"
        admit_left_out(cards, "Could the model take every row?", detail)
    priors, trust = comparison.trace.draw(comparison.featured.name) if comparison.trace else ([], [])
    quality = Section("Quality", charts=[_gain_chart(comparison), *trust])
    return Page(f"priorflow: {name}", subtitle, cards, [Section(tables=[table]), *priors, quality])


def _gain_chart(comparison: Comparison) -> Chart:
    board, featured = comparison.board, comparison.featured.name
    ends, sums = board.blocks.stretches(STRETCHES)
    with np.errstate(invalid="ignore"):
        scores = 100 * sums[..., 0] / sums[..., 1]
    lines = [
        Line(
            name,
            ends.tolist(),
            (scores[:, method] - scores[:, 0]).tolist(),
            style="solid" if name == featured else "dotted",
            colour={ORACLE: INK, featured: 0}.get(name, method),
        )
        for method, name in enumerate(board.methods[1:], 1)
    ]
    title = f"Gain over '{board.methods[0]}' in each stretch"
    return Chart(title, lines, "events", f"points of {board.measure}", from_zero=True, empty="Only one method ran.")
