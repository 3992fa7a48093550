"""The tests of drift. Each is conservative, since a false alarm costs more than a late one."""

import numpy as np
from scipy import special

from ballet.pipeline.gain import MIN_GAIN_ROWS

# The training sample limits the precision, so more new rows than this multiple of it add almost no power. They
# would only expose the slight bias of events that were chosen on the training rows.
MAX_ROW_COUNT_RATIO = 10
# A loss of gain counts only beyond this fraction of the target's variance. Chosen by judgment: the gains of a
# rare event are too skewed for a normal approximation, and smaller than this.
GAIN_TOLERANCE = 0.01


def compare_counts(
    training_counts: np.ndarray, training_total: float, counts: np.ndarray, total: float
) -> np.ndarray:
    """Return a two-sided p-value for each event, that its fractions in the two samples are equal.

    It is Fisher's exact test after the training count is moved by one toward the new fraction, as the
    event was defined by a training row.
    """
    scale = min(1.0, MAX_ROW_COUNT_RATIO * training_total / total)
    training_total, scaled_total = int(np.ceil(training_total)), max(1, round(total * scale))
    is_higher = counts * training_total > training_counts * total
    # A lower count of an event is a higher count of its complement.
    training_counts = np.ceil(np.where(is_higher, training_counts, training_total - training_counts) + 1)
    counts = np.floor(np.where(is_higher, counts, total - counts) * scaled_total / total)
    pairs = zip(np.minimum(training_counts, training_total), counts, strict=True)
    tails = [_compute_upper_tail(int(old), training_total, int(new), scaled_total) for old, new in pairs]
    return np.minimum(1.0, 2 * np.array(tails))


def _compute_upper_tail(training_count: int, training_total: int, count: int, total: int) -> float:
    """The hypergeometric tail. Importing scipy.stats would take longer than the whole comparison."""
    event_count = training_count + count
    new_counts = np.arange(count, min(event_count, total) + 1)
    terms = _log_binomial(total, new_counts) + _log_binomial(training_total, event_count - new_counts)
    return float(np.exp(terms - _log_binomial(training_total + total, event_count)).sum())


def _log_binomial(total: int, count: np.ndarray | int) -> np.ndarray:
    return special.gammaln(total + 1) - special.gammaln(count + 1) - special.gammaln(total - count + 1)


def compare_gains(training_moments: np.ndarray, moments: np.ndarray) -> float:
    """Return a one-sided p-value that the mean gain did not fall. Both samples get the larger variance."""
    counts, sums, squares = np.column_stack([training_moments, moments])
    if counts.min() < MIN_GAIN_ROWS:
        return 1.0
    means = sums / counts
    standard_error = np.sqrt(max((squares / counts - means**2).max(), 1e-12) * (1 / counts).sum())
    return float(special.stdtr(counts.min() - 1, (means[1] - means[0] + GAIN_TOLERANCE) / standard_error))
