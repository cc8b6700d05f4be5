"""Turn a table's sums into estimates: what the probabilities expected, plus the residual that labels show.

The factors in the variances were set on real streams, so that intervals also cover a model's usual faults.
"""

import math

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import kernel, step
from priorflow.pipeline.summaries import ledger as at

Z = 1.645  # standard errors in half a 90% interval
ESTIMATE, LOW, HIGH, ERROR = range(4)
SCEPTICISM = 12.0  # a mean of residuals is half believed when its square is this many times its variance
SCALES = ((0.25, 0.45), (1.0, 0.35), (4.0, 0.15), (25.0, 0.05))  # of the forecast's variance, with their chances
BORROWED_LABELS = 10.0  # the weight of the stream's noise against a period's own


@kernel
def forecast(stream: Floats, table: Floats) -> None:
    """Write what the stream's labels say of the table's residuals. Each mean counts as far as it stands out."""
    for column in range(stream.shape[1]):
        noise = (max(stream[at.SQUARES, column], 0.0) + 0.1) / (max(stream[at.MASSES + 1, column], 0.0) + 1)
        mean = doubt = 0.0
        for speed, labels in enumerate(at.MEMORIES):
            mass = stream[at.MASSES + speed, column]
            if mass >= 1:
                gap = stream[at.MEANS + speed, column] / mass - mean
                error = noise / (mass * (1 + mass / labels))
                belief = gap**2 / (gap**2 + SCEPTICISM * error) * (0.5 if labels == at.MEMORIES[-1] else 1.0)
                mean += belief * gap
                doubt += belief * (0.5 * error + 0.2 * gap**2 * (speed > 0))
        table[at.FORECAST, column], table[at.NOISE, column] = mean, noise
        table[at.SPREAD, column] = stream[at.SPREAD, column]
        table[at.DOUBT, column] = doubt + 0.02 * mean**2 + 0.005 * noise * stream[at.TOTALS, at.COVERAGE]
    for entry in (at.COVERAGE, at.SELECTED, at.JUDGED):
        table[at.TOTALS, entry] = stream[at.TOTALS, entry]


@kernel
def estimate(table: Floats, out: Floats, drawn: bool) -> None:
    """Fill a row of `out` for each column. If `drawn`, estimate the mix that the events were drawn from."""
    events, coverage = table[at.TOTALS, at.EVENTS], min(table[at.TOTALS, at.COVERAGE], 1.0)
    mismatch = total = 0.0
    for column in range(at.SHARES, len(out), 2):
        mismatch += abs(table[at.EXPECTED, column] - table[at.BASE, column]) / events / 2
    for column in range(len(out)):
        is_share = column >= at.SHARES and (column - at.SHARES) % 2 == 0
        mean, spread = table[at.EXPECTED, column] / events, max(table[at.VARIANCE, column] / events, 0.0)
        shift, doubt = 0.0, (0.45 * spread) ** 2 + (2.5 * mismatch) ** 2 * spread
        if is_share:
            # Batch EM would move on from the applied prior by a geometric series with this ratio. Followed to its
            # end it magnifies every fault of the scores, so it widens the interval more than it moves the estimate.
            ratio = min(spread / (mean * (1 - mean) + 1e-12), 0.97)
            onward = (mean - table[at.BASE, column] / events) * ratio / (1 - 0.3 * ratio)
            shift = 0.4 * onward * (1 - coverage)
            doubt = (0.2 * spread) ** 2 + ((1.2 * onward) ** 2 + (0.5 * mismatch) ** 2 * spread) * (1 - 0.7 * coverage)
            doubt += 2 * spread / events * ratio / (1 - ratio)
        doubt *= 1 - coverage / 2
        known = true = 0.0
        variance = doubt + spread / events
        if len(table) > at.EVENT_ROWS:
            known, true = table[at.KNOWN, column], table[at.TRUE, column]
            shift, variance = _with_labels(table, column, shift, doubt, spread)
            variance += (1 - coverage) ** 2 * doubt * (table[at.USED, column] > 0)
        variance += drawn * max(mean * (1 - mean), 0.0) / events
        # Whatever picked the labels, they are facts. With all of them nothing is left to estimate.
        count = max(events, known)
        least, most = (true - (count - known) * (column == at.GAIN)) / count, (true + count - known) / count
        middle, reach = min(max(mean + shift, least), most), Z * math.sqrt(variance) + 0.5 / events
        out[column, ESTIMATE], out[column, ERROR] = middle, math.sqrt(variance) * (known < events)
        out[column, LOW], out[column, HIGH] = max(middle - reach, least), min(middle + reach, most)
        total += middle * is_share
    for column in range(at.SHARES, len(out), 2):
        out[column, ESTIMATE] = share = out[column, ESTIMATE] / max(total, 1e-12)
        out[column, LOW], out[column, HIGH] = min(out[column, LOW], share), max(out[column, HIGH], share)


@step
def _with_labels(table: Floats, column: int, shift: float, doubt: float, spread: float) -> tuple[float, float]:
    """Return the mean residual and its variance. The forecast's error has heavy tails, so labels can overrule it."""
    events, used = table[at.TOTALS, at.EVENTS], table[at.USED, column]
    # Where the probabilities are surer than they were, there is less to correct.
    carried = min((spread + 0.01) / (table[at.SPREAD, column] + 0.01), 1.5)
    shift += table[at.FORECAST, column] * carried
    doubt += table[at.DOUBT, column] * carried + 1e-12
    if used < 1:
        return shift, doubt + spread / events
    own = table[at.RESIDUAL, column] / used
    scatter = max(table[at.SQUARES, column] - used * own**2, 0.0)
    if column != at.GAIN and not table[at.TOTALS, at.UNEVEN]:
        # Where the probabilities do not follow the labels they only add noise, so regress one on the other.
        true = table[at.TRUE, column] / used
        guess = true - own
        of_guesses = max(table[at.GUESSES, column] - used * guess**2, 0.0)
        shared = (used * true * (1 - true) + of_guesses - scatter) / 2
        unearned = min(max((of_guesses - shared) / (of_guesses + 0.5), 0.0), 1.0)
        own += unearned * (guess - table[at.EXPECTED, column] / events)
        scatter = max(scatter - unearned * (of_guesses - shared), 0.0)
    usual = max(table[at.NOISE, column] * carried, spread * table[at.TOTALS, at.COVERAGE] ** 2, 1e-9)
    noise = (scatter + BORROWED_LABELS * usual) / (used + BORROWED_LABELS)
    gap, error = own - shift, noise / used
    widest = gap**2 / (SCALES[-1][0] * doubt + error)
    total = mean = square = 0.0
    for scale, chance in SCALES:
        both = scale * doubt + error
        weight, pull = chance * math.exp((widest - gap**2 / both) / 2) / math.sqrt(both), scale * doubt / both
        total += weight
        mean += weight * pull * gap
        square += weight * ((pull * gap) ** 2 + pull * error)
    mean, unknown = mean / total, max(1 - used / events, 0.0)
    variance = max(square / total - mean**2, 0.0) * unknown**2 + max(noise, spread) * unknown / events
    return own + (shift + mean - own) * unknown, 1.2 * variance
