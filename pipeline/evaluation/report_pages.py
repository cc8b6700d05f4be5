"""A finished comparison as a page, which is printed and can be saved as HTML."""

import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.comparison import ORACLE, Comparison
from priorflow.pipeline.evaluation.scoreboard import figure
from priorflow.pipeline.evaluation.verdict import judge, verdict
from priorflow.pipeline.monitoring.charts import INK
from priorflow.pipeline.monitoring.page import Card, Chart, Line, Page, Section, Table
lazy from priorflow.pipeline.evaluation.paper_experiments import PaperResults

STRETCHES = 20


def trackers_page(name: str, comparison: Comparison) -> Page:
    table, board = _table("Trackers", comparison), comparison.board
    _insert_column(table, "prior error", [comparison.prior_error(method) for method in board.methods], ".4f")
    table.note += " Prior error: the mean total variation distance from the true prior. 'none' only calibrates."
    featured = comparison.featured.name
    gain = board.blocks.gain(board.methods.index(featured), 0)
    cards = [judge(f"Does '{featured}' beat the classifier alone?", gain, board.measure)]
    return _page(name, f"Every tracker on {name}, whose true prior is known.", comparison, table, cards)


def learners_page(name: str, comparison: Comparison) -> Page:
    table, board = _table("Daily learners", comparison), comparison.board
    last = len(board.methods) - 1
    _insert_column(table, "daily F1", [board.mean_daily_f1(method) for method in range(last + 1)], ".3f")
    table.note += " Daily F1: the mean over days."
    cards = []
    if last:
        question = f"Does '{board.methods[last]}' beat the strawman?"
        cards.append(judge(question, board.blocks.gain(last, 0), board.measure))
    if comparison.featured.settings.tracker != "none":
        cards.append(judge("Does tracking add to the learner?", board.blocks.gain(last, last - 1), board.measure))
    subtitle = f"Daily learners on {name}, with {comparison.featured.settings.labels_per_day:,} labels a day."
    return _page(name, subtitle, comparison, table, cards)


def file_page(name: str, comparison: Comparison, holdout: int | None) -> Page:
    table, model = _table("With and without priorflow", comparison), comparison.model
    if late := comparison.methods[-1].late_labels:
        table.note += f" Late labels come {late.delay:,} rows after their events."
    origin = "The model was given" if holdout is None else f"The first {holdout:,} rows made the model"
    cards = verdict(comparison.board)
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
        cards.append(Card("Does the model know every class?", "No", detail, "warn"))
    return _page(name, f"{origin}, and rows were predicted in the file's order.", comparison, table, cards)


def paper_page(name: str, results: PaperResults) -> Page:
    rows = [[method, figure(score, ".3f")] for method, score in results.summary.items()]
    table = Table("Daily Classification Task", ["method", "mean daily F1"], rows, " ".join(results.notes))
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
    subtitle = "The protocol of the paper on temporal inductive transfer."
    return Page(f"priorflow: {name}", subtitle, sections=[Section(tables=[table], charts=charts)])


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
    if comparison.rejected:
        detail = f"{comparison.rejected:,} were refused and left out, the first at {comparison.first_rejection}"
        cards.append(Card("Was every row usable?", "No", detail, "warn"))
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
