"""Rank the columns by the fraction of the target's variation that their groups explain."""

import inspect

import numpy as np
import pandas as pd

from ballet.autoeda.association import compute_critical_z_score, compute_independence_z_score
from ballet.autoeda.columns import Column
from ballet.autoeda.report.codegen import quote_string
from ballet.autoeda.report.messages import ColumnName, Phrase, format_fraction, join_enumeration
from ballet.autoeda.summary.insights import Insight, create_finding
from ballet.autoeda.table import EncodedTable

# Hand-set, and checked on the tuning tables of benchmarks/eda_real_tables.py.
BIN_COUNT_RANGE = (4, 20)
TEST_BIN_COUNTS = ((None, 4), (4, 4), (3, 2))
"""The bin counts of a column and of the target in each significance test. None selects the ranking's bins."""
MAX_NAMED_DRIVERS = 5
MAX_DISPLAYED_DRIVERS = 5
MAX_CONDITIONAL_DRIVERS = 3
MIN_EXPLAINED_FRACTION = 0.005
# Of the columns within this ratio of the best score, forward selection takes the first in the table.
TIE_RATIO = 0.97
# A column is evaluated on all rows if its score on the sample is within this many standard errors of a named one.
SAMPLING_MARGIN = 2


# The source of the next three functions is copied into notebooks, so they use only NumPy and pandas.
def encode_groups(values: pd.Series, bin_count: int | None) -> np.ndarray:
    """Number the quantile bins of `values`, or the values if there are few. Missing values are a group."""
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    if bin_count is None or len(levels) <= bin_count:
        return codes
    edges = np.quantile(values.dropna().to_numpy(), np.linspace(0, 1, bin_count + 1), method="lower")
    return pd.factorize(np.unique(edges).searchsorted(levels.to_numpy()))[0][codes]


def compute_explained_variance(groups: np.ndarray, target: np.ndarray) -> float:
    """Return the adjusted R² of predicting `target` by its mean in each of `groups`."""
    sizes = np.bincount(groups)
    residuals = target - (np.bincount(groups, target) / sizes)[groups]
    return 1 - (residuals**2).sum() / max(len(groups) - len(sizes), 1) / target.var(ddof=1)


def compute_explained_impurity(groups: np.ndarray, target: np.ndarray) -> float:
    """Return the adjusted fraction of the Gini impurity of the class codes `target` that `groups` remove."""
    row_count, sizes, class_sizes = len(groups), np.bincount(groups), np.bincount(target)
    cells = pd.factorize(groups * len(class_sizes) + target)[0]
    within = (1 - np.bincount(cells)[cells] / sizes[groups]).sum() / max(row_count - len(sizes), 1)
    return 1 - within / ((row_count - (class_sizes**2).sum() / row_count) / (row_count - 1))


class DriverRanking:
    """The association of each column of `table` with its target. It does not depend on a seed."""

    def __init__(self, table: EncodedTable) -> None:
        assert table.target is not None
        self.table, self.target = table, table.target
        self.sample = table.frame.iloc[table.sample_indices]
        target_name = self.target.column.name
        self._has_target = table.frame[target_name].notna()
        self._bin_count = int(np.clip(np.sqrt(self._has_target.sum()), *BIN_COUNT_RANGE))
        self._compute_fraction = (
            compute_explained_impurity if self.target.is_categorical else compute_explained_variance
        )
        self.columns = {
            name: column
            for name, column in table.columns_by_name.items()
            if (name in table.column_indices or column.kind == "identifier")
            and (column.is_groupable or column.values.levels.dtype.kind in "iufM")
        }
        """The explored columns other than free text, and the numeric identifiers."""
        self._groups = {
            name: encode_groups(self.sample[name], self.get_bin_count(column))
            for name, column in self.columns.items()
        }
        self._sample_target = self._encode_target(self.sample[target_name])
        fractions = {
            name: self._compute_fraction(groups, self._sample_target) for name, groups in self._groups.items()
        }
        self.sample_fractions = dict(sorted(fractions.items(), key=lambda item: -item[1]))
        """Each column's explained fraction on the sample, in descending order."""
        self._fractions = dict(fractions) if table.sample_size == self._has_target.sum() else {}

    @property
    def variation_noun(self) -> str:
        return "Gini impurity" if self.target.is_categorical else "variance"

    def get_bin_count(self, column: Column) -> int | None:
        return None if column.kind in ("category", "code") and column.is_groupable else self._bin_count

    def get_fraction(self, name: str) -> float:
        """Return the fraction that column `name` explains on all rows that have a target value."""
        if name not in self._fractions:
            frame, bin_count = self.table.frame, self.get_bin_count(self.columns[name])
            target = self._encode_target(frame[self.target.column.name][self._has_target])
            groups = encode_groups(frame[name][self._has_target], bin_count)
            self._fractions[name] = self._compute_fraction(groups, target)
        return self._fractions[name]

    def is_significant(self, name: str) -> bool:
        """Test column `name` against the target, with each pair of `TEST_BIN_COUNTS`."""
        has_bins = self.get_bin_count(self.columns[name]) is not None
        values, target_values = self.sample[name], self.sample[self.target.column.name]
        critical_value = compute_critical_z_score(len(TEST_BIN_COUNTS) * len(self.columns))
        return any(
            compute_independence_z_score(
                encode_groups(values, bin_count) if has_bins and bin_count else self._groups[name],
                encode_groups(target_values, None if self.target.is_categorical else target_bin_count),
            )
            > critical_value
            for bin_count, target_bin_count in TEST_BIN_COUNTS
        )

    def select_columns(self, leaked_columns: list[str]) -> list[str]:
        """Return the columns that must have a view: the strongest alone, and those that add most to them."""
        names = [name for name in self.sample_fractions if name in self.table.column_indices]
        valid_names = [name for name in names if name not in leaked_columns]
        conditional = self._run_forward_selection([name for name in self.columns if name in valid_names])
        marginal = [name for name in valid_names[:2] if self.sample_fractions[name] >= MIN_EXPLAINED_FRACTION]
        leaked = [name for name in names if name in leaked_columns]
        selected = [
            *leaked[:1],
            *conditional[:1],
            *names[:1],
            *marginal[:1],
            *conditional[1:2],
            *marginal,
            *conditional,
        ]
        return list(dict.fromkeys(selected))[:MAX_DISPLAYED_DRIVERS]

    def generate_code(self, names: list[str]) -> str:
        """Return code that assigns the explained fractions of the columns `names` to `view`."""
        target = quote_string(self.target.column.name)
        target_code = (
            f"pd.factorize(rows[{target}])[0]"
            if self.target.is_categorical
            else f"rows[{target}].to_numpy(float)"
        )
        bin_counts = {name: self.get_bin_count(self.columns[name]) for name in names}
        return (
            f"import numpy as np\n\n\n{inspect.getsource(encode_groups)}\n\n"
            f"{inspect.getsource(self._compute_fraction)}\n\n"
            f"rows = df[df[{target}].notna()]\ntarget = {target_code}\nbin_counts = {bin_counts!r}\n"
            f"view = pd.Series({{\n"
            f"    name: {self._compute_fraction.__name__}(encode_groups(rows[name], bin_count), target)\n"
            f'    for name, bin_count in bin_counts.items()\n}}).to_frame("explained fraction")'
        )

    def build_view(self, names: list[str]) -> pd.DataFrame:
        """Return the result of `generate_code(names)`."""
        return pd.Series({name: self.get_fraction(name) for name in names}).to_frame("explained fraction")

    def _encode_target(self, values: pd.Series) -> np.ndarray:
        return pd.factorize(values)[0] if self.target.is_categorical else values.to_numpy(float)

    def _run_forward_selection(self, names: list[str]) -> list[str]:
        """Select columns greedily, each by the variance that it explains in the previous ones' residuals."""
        targets = self.target.encoded_values if self.target.is_categorical else self._sample_target[:, None]
        residuals = (targets - targets.mean(axis=0)).T.copy()
        min_gain = MIN_EXPLAINED_FRACTION * residuals.var(axis=1).sum()
        selected: list[str] = []
        while len(selected) < min(MAX_CONDITIONAL_DRIVERS, len(names)):
            gains = {
                name: sum(
                    compute_explained_variance(self._groups[name], values) * variance
                    for values, variance in zip(residuals, residuals.var(axis=1), strict=True)
                    if variance
                )
                for name in names
                if name not in selected
            }
            if (max_gain := max(gains.values())) < min_gain:
                break
            selected.append(next(name for name, gain in gains.items() if gain >= TIE_RATIO * max_gain))
            groups = self._groups[selected[-1]]
            for values in residuals:
                values -= (np.bincount(groups, values) / np.bincount(groups))[groups]
        return selected


def describe_drivers(ranking: DriverRanking) -> list[Insight]:
    """Return the insight that names the strongest significant columns, or no insight if there is none."""
    sample_fractions: dict[str, float] = {}
    is_sampled = ranking.table.sample_size < len(ranking.table.frame)
    for name, fraction in ranking.sample_fractions.items():
        if len(sample_fractions) >= MAX_NAMED_DRIVERS:
            last_fraction = list(sample_fractions.values())[MAX_NAMED_DRIVERS - 1]
            standard_error = 2 * np.sqrt(last_fraction / ranking.table.sample_size) * (1 - last_fraction)
            if not is_sampled or fraction < last_fraction - SAMPLING_MARGIN * standard_error:
                break
        if fraction >= MIN_EXPLAINED_FRACTION and ranking.columns[name].kind != "identifier":
            sample_fractions[name] = fraction
    strongest = sorted(sample_fractions, key=ranking.get_fraction, reverse=True)[:MAX_NAMED_DRIVERS]
    # The list ends at the last significant column, so that it skips no stronger column.
    while strongest and not (
        ranking.get_fraction(strongest[-1]) > 0 and ranking.is_significant(strongest[-1])
    ):
        strongest.pop()
    if not strongest:
        return []
    target_name = ranking.target.column.name
    fractions: list[Phrase] = [
        [ColumnName(name), f" ({format_fraction(ranking.get_fraction(name))})"] for name in strongest
    ]
    statement = [
        f"Taking one column at a time, the {ranking.variation_noun} of ",
        ColumnName(target_name),
        " is best explained by ",
        *join_enumeration(fractions),
    ]
    code, view = ranking.generate_code(strongest), ranking.build_view(strongest)
    return [
        Insight("drivers", create_finding(statement, ranking.table), (*strongest, target_name), code, view)
    ]
