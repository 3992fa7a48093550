"""Find columns that determine the target so closely that they may be derived from it."""

import numpy as np

from ballet.autoeda.actions import Filter
from ballet.autoeda.association import compute_log_likelihood_ratio
from ballet.autoeda.columns import MAX_UNBINNED_LEVELS, Column
from ballet.autoeda.filtering import format_term
from ballet.autoeda.report.messages import ColumnName, format_fraction, join_enumeration
from ballet.autoeda.summary.drivers import DriverRanking
from ballet.autoeda.summary.insights import (
    Insight,
    Variable,
    compare_subset,
    compute_view,
    create_finding,
)

# Hand-set, and checked on the tuning tables of benchmarks/eda_real_tables.py.
MIN_LEAK_FRACTION = 0.95
MIN_IDENTIFIER_FRACTION = 0.2
MIN_RANK_CORRELATION = 0.99
MIN_SEPARATION = 0.8
"""The squared correlation between a condition and a binary target."""
MIN_FORMULA_FRACTION = 0.9999
MAX_FORMULA_TERMS = 5
MIN_LEAK_ROWS = 20
MAX_LEAKS = 5

_ADVICE = "; it may leak the target, so check that it is known at prediction time"


def find_leaks(ranking: DriverRanking) -> list[Insight]:
    """Return an insight per suspected leak, strongest first. The target is the last of its columns."""
    leaks: list[Insight] = []
    if ranking.table.sample_size < MIN_LEAK_ROWS:
        return leaks
    is_binary = len(ranking.target.column.values.levels) == 2
    text_names = [column.name for column in ranking.table.columns if column.name not in ranking.columns]
    for name in [*ranking.sample_fractions, *text_names]:
        column = ranking.table.columns_by_name[name]
        leak = _find_separation(column, ranking) if is_binary else _find_monotonic_relation(column, ranking)
        if leak := leak or _find_explained_target(column, ranking):
            leaks.append(leak)
        if len(leaks) == MAX_LEAKS:
            return leaks
    if not is_binary and not ranking.target.is_categorical:
        leaks += _find_linear_formula(ranking, {leak.column_names[0] for leak in leaks})
    return leaks


def _find_explained_target(column: Column, ranking: DriverRanking) -> Insight | None:
    """Report `column` if its groups nearly determine the target, or if it is a predictive identifier."""
    name, target_name, is_identifier = column.name, ranking.target.column.name, column.kind == "identifier"
    # A category with many levels is an entity, such as a country, and is not derived from a numeric target.
    is_nominal = column.kind in ("category", "code")
    if is_nominal and not ranking.target.is_categorical and len(column.values.levels) > MAX_UNBINNED_LEVELS:
        return None
    threshold = MIN_IDENTIFIER_FRACTION if is_identifier else MIN_LEAK_FRACTION
    if ranking.sample_fractions.get(name, 0) < threshold or not ranking.is_significant(name):
        return None
    statement = [
        "The identifier " if is_identifier else "The column ",
        ColumnName(name),
        f" explains {format_fraction(ranking.get_fraction(name))} of the {ranking.variation_noun} of ",
        ColumnName(target_name),
        "; the order of the rows may leak the target" if is_identifier else _ADVICE,
    ]
    finding = create_finding(statement, ranking.table)
    return Insight(
        "leak", finding, (name, target_name), ranking.generate_code([name]), ranking.build_view([name])
    )


def _find_monotonic_relation(column: Column, ranking: DriverRanking) -> Insight | None:
    """Report a measurement that orders the rows as a numeric target does, such as its logarithm."""
    target, is_present = ranking.target, column.values.codes >= 0
    if target.is_categorical or column.kind != "measurement" or is_present.sum() < MIN_LEAK_ROWS:
        return None
    ranks = (np.cumsum(column.values.counts) - column.values.counts / 2)[column.values.codes[is_present]]
    target_ranks = target.encoded_values[is_present, 0]
    if not np.ptp(target_ranks) or abs(np.corrcoef(ranks, target_ranks)[0, 1]) < MIN_RANK_CORRELATION:
        return None
    names = (column.name, target.column.name)
    code = f'view = df[{list(names)!r}].corr("spearman")'
    view = compute_view(code, ranking.table)
    statement = [
        "The column ",
        ColumnName(column.name),
        f" has a rank correlation of {view.to_numpy()[0, 1]:.3f} with ",
        ColumnName(target.column.name),
        _ADVICE,
    ]
    return Insight("leak", create_finding(statement, ranking.table), names, code, view)


def _find_separation(column: Column, ranking: DriverRanking) -> Insight | None:
    """Report a threshold, a value or the missingness of `column` that nearly equals a binary target."""
    table, target_values, levels = ranking.table, ranking.target.column.values, column.values.levels
    if column.kind == "identifier":
        return None
    codes, row_count = column.values.codes + 1, table.sample_size
    counts = np.bincount(codes, minlength=len(levels) + 1).astype(float)
    positive_counts = np.bincount(codes, target_values.codes, len(levels) + 1)
    if column.is_ordered:
        for values in (counts, positive_counts):
            values[1:] = np.cumsum(values[:0:-1])[::-1]
    positive_count = float(target_values.counts[1])
    covariances = positive_counts * row_count - counts * positive_count
    variances = counts * (row_count - counts) * positive_count * (row_count - positive_count)
    separations = covariances**2 / variances.clip(min=1)
    index = int(separations.argmax())
    log_ratio = compute_log_likelihood_ratio(positive_counts[index], counts[index], positive_count, row_count)
    if separations[index] < MIN_SEPARATION or abs(log_ratio) < table.critical_value:
        return None
    if index:
        condition = Filter(column.name, "ge" if column.is_ordered else "eq", format_term(levels[index - 1]))
        subset = Variable.from_filter(condition, table)
    else:
        subset = Variable.from_missing_values(column.name, table)
    target_class = Filter(
        ranking.target.column.name, "eq", format_term(target_values.levels[int(log_ratio > 0)])
    )
    outcome = Variable.from_filter(target_class, table, keeps_missing=True)
    return compare_subset("leak", subset, outcome, table, _ADVICE)


def _find_linear_formula(ranking: DriverRanking, excluded_names: set[str]) -> list[Insight]:
    """Report a few measurements of which the target is a linear function, such as the parts of a total."""
    table, target_name = ranking.table, ranking.target.column.name
    names = [
        name
        for name, column in ranking.columns.items()
        if column.kind == "measurement"
        and name not in excluded_names
        and 2 * column.values.counts.sum() > table.sample_size
    ]
    values = ranking.sample[[*names, target_name]].to_numpy(float)
    values = values[~np.isnan(values).any(axis=1)]
    if len(names) < 2 or len(values) < MIN_LEAK_ROWS + len(names) or not np.ptp(values[:, -1]):
        return []
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(min=1e-300)
    correlations = values.T @ values / len(values)

    def is_formula(indices: list[int]) -> bool:
        weights = np.linalg.lstsq(correlations[np.ix_(indices, indices)], correlations[indices, -1])[0]
        return bool(weights @ correlations[indices, -1] >= MIN_FORMULA_FRACTION)

    indices = list(range(len(names)))
    if not is_formula(indices):
        return []
    # Backward elimination, from the column with the weakest correlation.
    for index in np.argsort(np.abs(correlations[:-1, -1]), kind="stable"):
        if (remaining := [item for item in indices if item != index]) and is_formula(remaining):
            indices = remaining
    if len(indices) > MAX_FORMULA_TERMS:
        return []
    terms = [names[index] for index in indices]
    code = (
        f"import numpy as np\n\nrows = df[{[*terms, target_name]!r}].dropna()\n"
        "correlations = rows.corr().to_numpy()\n"
        "weights = np.linalg.lstsq(correlations[:-1, :-1], correlations[:-1, -1])[0]\n"
        'view = pd.DataFrame({"R²": [weights @ correlations[:-1, -1]], "rows": [len(rows)]})'
    )
    view = compute_view(code, table)
    statement = [
        "A linear function of ",
        *join_enumeration([[ColumnName(name)] for name in terms]),
        f" explains {format_fraction(view['R²'].iloc[0])} of the variance of ",
        ColumnName(target_name),
        _ADVICE,
    ]
    return [Insight("leak", create_finding(statement, table), (*terms, target_name), code, view)]
