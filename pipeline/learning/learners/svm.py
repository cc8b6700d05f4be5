"""Linear support vector machines.

With scikit-learn's LinearSVC in this solver's place, a day's training on Reuters takes 2 to 4 times as long
(`python -m benchmarks svm`). A training is many small fits, and this solver can start each from the last.
"""

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import compiled
from priorflow.pipeline.learning.encoders.sparse_rows import RowArrays, Rows

MOST_PASSES = 100


def fit_svm(
    rows: Rows, signs: Floats, costs: Floats, squared: bool, tolerance: float, duals: Floats | None = None
) -> Floats:
    """Minimise |w|^2 / 2 + sum(cost * loss(sign * w.x)), where x ends in a constant 1. Return w, its bias last.

    The loss is max(0, 1 - margin), or its square. Rows that cost nothing are left out. `duals` holds a solution to
    start from, and is updated. The method is dual coordinate descent with shrinking (Hsieh et al., ICML 2008).
    """
    duals = np.zeros(len(signs)) if duals is None else duals
    return _coordinate_descent(RowArrays.of(rows), signs, costs, squared, tolerance, duals)


@compiled
def _coordinate_descent(
    rows: RowArrays, signs: Floats, costs: Floats, squared: bool, tolerance: float, duals: Floats
) -> Floats:
    starts, columns, values, width = rows
    weights, squares, order = np.zeros(width + 1), np.ones(len(signs)), np.empty(len(signs), np.int64)
    count = 0
    for row in range(len(signs)):
        if costs[row] > 0:
            order[count] = row
            count += 1
            step = duals[row] * signs[row]
            weights[width] += step
            for place in range(starts[row], starts[row + 1]):
                squares[row] += values[place] ** 2
                if step:
                    weights[columns[place]] += step * values[place]
    active, slack, random, work = count, np.inf, 1, 0
    while work < MOST_PASSES * max(count, 1000):
        worst, turn = 0.0, 0
        work += active + 1
        while turn < active:
            random = random * 48271 % 2147483647
            pick = turn + random % (active - turn)
            row, order[pick] = order[pick], order[turn]
            margin = weights[width]
            for place in range(starts[row], starts[row + 1]):
                margin += weights[columns[place]] * values[place]
            ridge, most = (0.5 / costs[row], np.inf) if squared else (0.0, costs[row])
            gradient = signs[row] * margin - 1 + ridge * duals[row]
            if duals[row] == 0 and gradient > slack:  # far from the margin: set aside until the rest has settled
                active -= 1
                order[turn], order[active] = order[active], row
                continue
            order[turn] = row
            turn += 1
            dual = min(max(duals[row] - gradient / (squares[row] + ridge), 0.0), most)
            if dual != duals[row]:
                worst = max(worst, abs(gradient))
                step, duals[row] = (dual - duals[row]) * signs[row], dual
                weights[width] += step
                for place in range(starts[row], starts[row + 1]):
                    weights[columns[place]] += step * values[place]
        if worst > tolerance:
            slack = worst / 2
        elif active == count or slack == np.inf:
            break
        else:
            active, slack = count, np.inf
    return weights
