"""Sort events into a few cells by their likelihood ratios, so that a stream can be compared with the holdout."""

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step

BANDS = 4  # of closeness between the two likeliest classes
GROUPS = 12  # further classes share cells, which keeps the cost linear in classes
MOST_CELLS = BANDS * GROUPS
DEFAULT_EDGES = np.exp([-3.0, -1.0, -0.3])
FEWEST_ROWS_FOR_EDGES = 8


@step
def _leader(ratios: Floats) -> tuple[int, float]:
    """Return the group of the likeliest class, and the runner-up's ratio as a share of its own."""
    best, top, second = 0, 0.0, 0.0
    for k in range(len(ratios)):
        second = max(second, min(ratios[k], top))
        best = k if ratios[k] > top else best
        top = max(top, ratios[k])
    return best % GROUPS, second / top


@step
def cell_of(ratios: Floats, edges: Floats) -> int:
    group, closeness = _leader(ratios)
    cell = group * BANDS
    for band in range(BANDS - 1):
        cell += closeness > edges[group, band]
    return cell


@kernel
def _describe(ratios: Floats, edges: Floats, cells: Ints, closeness: Floats) -> None:
    for i in range(len(ratios)):
        cells[i] = cell_of(ratios[i], edges)
        closeness[i] = _leader(ratios[i])[1]


def count_cells(ratios: Floats, memberships: Floats) -> tuple[Floats, Floats]:
    """Return the bands' edges (group, edge), and each class's expected rows in each cell (cell, class)."""
    rows, classes = ratios.shape
    edges = np.tile(DEFAULT_EDGES, (min(classes, GROUPS), 1))
    cells, closeness = np.empty(rows, np.int64), np.empty(rows)
    _describe(ratios, edges, cells, closeness)
    for group in range(len(edges)):
        members = closeness[cells // BANDS == group]
        if len(members) >= FEWEST_ROWS_FOR_EDGES:
            cuts = _cuts(members)
            edges[group, : len(cuts)] = cuts
    edges.sort(axis=1)
    _describe(ratios, edges, cells, closeness)
    return edges, sum_rows(memberships, cells, len(edges) * BANDS)


def _cuts(values: Floats) -> list[float]:
    """Cut as near the quantiles as can be, but between values: a forest's or nearest neighbours' are mostly equal."""
    logs, counts = np.unique(np.log(values + 1e-300).round(6), return_counts=True)
    below = counts.cumsum()[:-1] / len(values)
    cuts = []
    for quantile in np.arange(1, min(BANDS, len(logs))) / BANDS:
        gap = np.abs(below - quantile).argmin()
        below[gap] = np.inf
        cuts.append(float(np.exp(logs[gap : gap + 2].mean())))
    return cuts


def sum_rows(rows: Floats, bins: Ints, count: int) -> Floats:
    return np.stack([np.bincount(bins, column, count) for column in rows.T], axis=1).astype(np.float64)
