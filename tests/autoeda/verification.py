"""Check an exploration's sentences against a table, by parsing their text and recomputing every claim.

This module imports nothing from Ballet. Its only inputs are the table and the output of `eda run --json`,
whose actions give the bin edges. A sentence that matches no known form is reported as false.
"""

import operator
import re

import numpy as np
import pandas as pd

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]\d+)?"
DATE = r"\d{4}(?:Q\d|-\d\d(?:-\d\d(?:/[\d-]{10}| \d\d:\d\d(?::\d\d)?)?)?)?"
LITERAL = rf"(?:“[^”]*”|\d{{4}}-\d\d-\d\d(?: [\d:]{{8}})?|{NUMBER})"
LEVEL = rf"(?:from {NUMBER} to under {NUMBER}|in {DATE}(?: or later)?|{LITERAL})"
OPERATORS = {
    "is not": operator.ne,
    "is above": operator.gt,
    "is after": operator.gt,
    "is at least": operator.ge,
    "is on or after": operator.ge,
    "is below": operator.lt,
    "is before": operator.lt,
    "is at most": operator.le,
    "is on or before": operator.le,
    "contains": lambda values, term: values.str.contains(term, regex=False),
    "starts with": lambda values, term: values.str.startswith(term),
    "ends with": lambda values, term: values.str.endswith(term),
    "is": operator.eq,
}
PREDICATE = rf"(?:is missing(?: or invalid)?|is before {DATE}(?![\d:])|(?:{'|'.join(OPERATORS)}) {LEVEL})"
SUFFIXES = (
    r" The summary shows a reversal within groups of .*",
    r"\.",
    r"; not statistically significant, so the difference could be chance",
    r"; within the groups, the association could be chance",
    r"; it may leak the target, so check that it is known at prediction time",
    r"; the order of the rows may leak the target",
)
AGGREGATES = {"mean": "mean", "total": "sum", "minimum": "min", "maximum": "max"}


def parse_number(text):
    return float(text.replace(",", ""))


def assert_rounds_to(actual, text):
    """Assert that `actual` is within half a unit of the last digit of `text`."""
    mantissa, _, exponent = text.removesuffix("%").partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    actual = actual * 100 if text.endswith("%") else actual
    assert abs(actual - parse_number(text.removesuffix("%"))) <= 0.5002 * unit, f"{text} is {actual}"


def find_false_sentences(frame, document):
    """Return each false sentence in the steps and the summary of `document`, with the reason."""
    verifier, failures = SentenceVerifier(frame, document), []
    for sentence in (entry["finding"] for entry in (*document["steps"], *document["summary"])):
        try:
            verifier.verify_sentence(sentence)
        except AssertionError as error:
            failures.append(f"{sentence} [{error}]")
    return failures


class SentenceVerifier:
    def __init__(self, frame, document):
        self.frame = frame.reset_index(drop=True).replace([np.inf, -np.inf], np.nan)
        for name, values in self.frame.items():
            if values.dtype.kind in "Ob" and values.notna().any():
                text = values.astype("str")
                is_date = text.dropna().str.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?").all()
                self.frame[name] = pd.to_datetime(text, utc=True).dt.tz_localize(None) if is_date else text
        self.bins = {action["column"]: action["bins"] for action in document["actions"] if "bins" in action}
        names = "|".join(map(re.escape, sorted(frame.columns, key=len, reverse=True)))
        self.column_pattern = rf"(?:{names})(?: \((?:days|hours|minutes|seconds)\))?"
        condition = rf"(?:{self.column_pattern}|it) {PREDICATE}"
        self.placeholders = {
            "COLUMN": self.column_pattern,
            "CONDITIONS": rf"{condition}(?: and {condition})*",
            "NUMBER": rf"{NUMBER}%?",
            "LEVEL": LEVEL,
            "AGGREGATE": "|".join(AGGREGATES),
            "TEXT": ".+",
        }
        self.forms = {
            "Among the NUMBER rows? where CONDITIONS: TEXT": self.verify_scope,
            r"In NUMBER of the NUMBER rows(?: \(NUMBER\))?, CONDITIONS(?:; TEXT)?": self.verify_selection,
            "[Ww]here CONDITIONS, CONDITIONS in NUMBER of NUMBER rows?, against NUMBER of the others": (
                self.verify_proportions
            ),
            "Where CONDITIONS, the mean COLUMN is NUMBER in NUMBER rows?, against NUMBER in the others": (
                self.verify_means
            ),
            "(?:[Oo]f the NUMBER groups with at least NUMBER rows, )?[Tt]he AGGREGATE COLUMN is "
            r"highest \(NUMBER(?:, tied with NUMBER other groups?)?\) where CONDITIONS and "
            r"lowest \(NUMBER(?:, tied with NUMBER other groups?)?\) where CONDITIONS": self.verify_extremes,
            r"[Tt]he NUMBER rows are distributed about evenly over the NUMBER \w+ of COLUMN, "
            "NUMBER(?: to NUMBER)? each": self.verify_uniform_counts,
            r"[Oo]f the NUMBER \w+ of COLUMN, (?:LEVEL|(\d{4}.*?)) is (one of )?the most frequent, "
            r"with NUMBER of NUMBER rows \(NUMBER\)": self.verify_mode,
            "Taking one column at a time, the (variance|Gini impurity) of COLUMN is best explained by TEXT": (
                self.verify_drivers
            ),
            "The (?:column|identifier) COLUMN explains NUMBER of the (variance|Gini impurity) of COLUMN": (
                self.verify_explained_fraction
            ),
            "The column COLUMN has a rank correlation of NUMBER with COLUMN": self.verify_rank_correlation,
            "A linear function of TEXT explains NUMBER of the variance of COLUMN": self.verify_formula,
            "Values are missing(?: or invalid)? in NUMBER of the NUMBER columns(?::|, most often in) TEXT": (
                self.verify_missing_counts
            ),
            "The columns TEXT are missing(?: or invalid)? in exactly the same NUMBER rows": self.verify_block,
            "The (?:mean COLUMN|frequency with which CONDITIONS) "
            r"(?:(rises|falls) with COLUMN \(correlation NUMBER\)|is (higher|lower) where CONDITIONS "
            r"\(NUMBER against NUMBER\)), but (\w+) within (?:each|NUMBER) of the NUMBER (comparable )?(\w+)s of "
            r"COLUMN(?: split at ([-+\de., ]+?))?(?: \(correlations NUMBER to NUMBER\))?": self.verify_reversal,
        }

    def match(self, form, text):
        pattern = re.sub("|".join(self.placeholders), lambda match: f"({self.placeholders[match[0]]})", form)
        return re.fullmatch(pattern, text)

    def verify_sentence(self, sentence):
        for suffix in SUFFIXES:
            sentence = re.sub(f"{suffix}$", "", sentence)
        match = re.fullmatch(rf"(.*?)(?:, excluding ({NUMBER}) rows? with a missing value)?", sentence)
        self.excluded_count = parse_number(match[2] or "0")
        self.verify_statement(self.frame, match[1])

    def verify_statement(self, rows, statement):
        for form, verify in self.forms.items():
            if match := self.match(form, statement):
                return verify(rows, *match.groups())
        raise AssertionError("unknown form")

    def get_values(self, rows, text):
        if text in rows:
            return rows[text]
        name, unit = re.fullmatch(r"(.*) \((\w+)\)", text).groups()
        unit_seconds = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}[unit]
        return pd.to_timedelta(rows[name]).dt.total_seconds() / unit_seconds

    def split_conditions(self, text):
        return re.findall(rf"(?:^| and )({self.column_pattern}) ({PREDICATE})(?=$| and )", text)

    def split_enumeration(self, text, suffix=""):
        items = re.findall(rf"(?:^|, | and )({self.column_pattern}){suffix}(?=$|, | and )", text)
        assert items
        return items

    def evaluate(self, rows, text):
        """Return the mask of the `rows` that satisfy all conditions in `text`."""
        masks = [
            evaluate_predicate(self.get_values(rows, column), predicate)
            for column, predicate in self.split_conditions(text)
        ]
        return pd.Series(np.logical_and.reduce(masks), rows.index)

    def drop_excluded_rows(self, rows, *column_sets):
        """Drop the stated number of rows, which must be those with a missing value in one of `column_sets`."""
        for columns in column_sets:
            is_missing = np.any([self.get_values(rows, name).isna() for name in columns], axis=0)
            if is_missing.sum() == self.excluded_count:
                return rows[~is_missing] if self.excluded_count else rows
        raise AssertionError("the number of excluded rows differs")

    def list_columns(self, conditions):
        return [column for column, _ in self.split_conditions(conditions)]

    def get_groups(self, rows, column, bins=None):
        values = self.get_values(rows, column)
        bins = bins or self.bins.get(values.name)
        if isinstance(bins, str):
            return values.dt.to_period(
                {"hour": "h", "minute": "min", "second": "s"}.get(bins, bins[0].upper())
            )
        return (
            values if bins is None else pd.Series(np.digitize(values, bins), rows.index).where(values.notna())
        )

    def verify_scope(self, rows, row_count, conditions, statement):
        rows = rows[self.evaluate(rows, conditions)]
        assert_rounds_to(len(rows), row_count)
        self.verify_statement(rows, statement)

    def verify_selection(self, rows, selected_count, row_count, percentage, conditions, statement):
        mask = self.evaluate(rows, conditions)
        assert_rounds_to(mask.sum(), selected_count)
        assert_rounds_to(len(rows), row_count)
        if percentage:
            assert_rounds_to(mask.mean(), percentage)
        if statement is None:
            return
        if match := self.match("too few groups have a value of COLUMN", statement):
            assert mask[self.get_values(rows, match[1]).notna()].nunique() < 2
            return
        if match := self.match("their AGGREGATE COLUMN is NUMBER, against NUMBER for the others", statement):
            rows = self.drop_excluded_rows(rows, [match[2]])
            values, aggregate, texts = (
                self.get_values(rows, match[2]),
                AGGREGATES[match[1]],
                match.groups()[2:],
            )
        else:
            match = self.match("CONDITIONS in NUMBER of them, against NUMBER of the others", statement)
            assert match, "unknown form"
            rows = self.drop_excluded_rows(rows, self.list_columns(match[1]), [])
            values, aggregate, texts = self.evaluate(rows, match[1]), "mean", match.groups()[1:]
        assert_rounds_to(values[mask].agg(aggregate), texts[0])
        assert_rounds_to(values[~mask].agg(aggregate), texts[1])

    def verify_proportions(self, rows, conditions, outcome, percentage, row_count, other_percentage):
        keys, outcomes = self.list_columns(conditions), self.list_columns(outcome)
        rows = self.drop_excluded_rows(rows, keys + outcomes, outcomes, [])
        mask, values = self.evaluate(rows, conditions), self.evaluate(rows, outcome)
        assert_rounds_to(mask.sum(), row_count)
        assert_rounds_to(values[mask].mean(), percentage)
        assert_rounds_to(values[~mask].mean(), other_percentage)

    def verify_means(self, rows, conditions, column, mean, row_count, other_mean):
        rows = self.drop_excluded_rows(rows, [column])
        mask, values = self.evaluate(rows, conditions), self.get_values(rows, column)
        assert_rounds_to(mask.sum(), row_count)
        assert_rounds_to(values[mask].mean(), mean)
        assert_rounds_to(values[~mask].mean(), other_mean)

    def verify_extremes(self, rows, group_count, min_size, aggregate, column, *extremes):
        keys = self.list_columns(extremes[2])
        rows = self.drop_excluded_rows(rows, [*keys, column])
        values, aggregate = self.get_values(rows, column), AGGREGATES[aggregate]
        groups = values.groupby([self.get_groups(rows, key) for key in keys])
        results = groups.agg(aggregate)[groups.size() >= int(min_size or 1)]
        if group_count:
            assert_rounds_to(len(results), group_count)
        for extreme, (text, tie_count, conditions) in (
            (results.max(), extremes[:3]),
            (results.min(), extremes[3:]),
        ):
            mask = self.evaluate(rows, re.sub("^it(?= is)", lambda _: keys[0], conditions))
            assert_rounds_to(extreme, text)
            assert np.isclose(values[mask].agg(aggregate), extreme, 1e-9), "another group is the extreme"
            assert_rounds_to(np.isclose(results, extreme, 1e-11, 0).sum() - 1, tie_count or "0")

    def count_groups(self, rows, column, group_count, row_count):
        counts = self.get_groups(self.drop_excluded_rows(rows, [column]), column).value_counts()
        assert_rounds_to(len(counts), group_count)
        assert_rounds_to(counts.sum(), row_count)
        return counts

    def verify_uniform_counts(self, rows, row_count, group_count, column, minimum, maximum):
        counts = self.count_groups(rows, column, group_count, row_count)
        assert_rounds_to(counts.min(), minimum)
        assert_rounds_to(counts.max(), maximum or minimum)

    def verify_mode(self, rows, group_count, column, level, period, is_tied, count, row_count, percentage):
        counts, values = (
            self.count_groups(rows, column, group_count, row_count),
            self.get_values(rows, column),
        )
        predicate = f"is in {level or period}" if values.dtype.kind == "M" else f"is {level}"
        assert evaluate_predicate(values, predicate).sum() == counts.max() == parse_number(count)
        assert ((counts == counts.max()).sum() > 1) == bool(is_tied)
        assert_rounds_to(counts.max() / counts.sum(), percentage)

    def compute_explained_fractions(self, rows, column, noun, target):
        """Return the adjusted R² of `column`, for each way in which its values may be grouped."""
        rows = rows[self.get_values(rows, target).notna()]
        values, target = self.get_values(rows, column), self.get_values(rows, target)
        outcomes = target.to_frame() if noun == "variance" else pd.get_dummies(target, dtype=float)
        groupings, bin_count = [values], int(np.clip(len(rows) ** 0.5, 4, 20))
        if values.dtype.kind in "iufM" and values.nunique(dropna=False) > bin_count:
            edges = values.quantile(np.linspace(0, 1, bin_count + 1), interpolation="lower")
            groupings.insert(0, sum(values > edge for edge in edges).where(values.notna()))
        fractions = []
        for groups in (outcomes.groupby(grouping, dropna=False) for grouping in groupings):
            residual = ((outcomes - groups.transform("mean")) ** 2).sum().sum() / max(
                len(rows) - groups.ngroups, 1
            )
            fractions.append(1 - residual / outcomes.var().sum())
        return fractions

    def verify_explained_fraction(self, rows, column, percentage, noun, target):
        fractions = self.compute_explained_fractions(rows, column, noun, target)
        fraction = min(fractions, key=lambda value: abs(100 * value - parse_number(percentage[:-1])))
        assert_rounds_to(fraction, percentage)
        return fraction

    def verify_drivers(self, rows, noun, target, enumeration):
        drivers = dict(self.split_enumeration(enumeration, rf" \(({NUMBER}%)\)"))
        fractions = [
            self.verify_explained_fraction(rows, *driver, noun, target) for driver in drivers.items()
        ]
        assert (np.diff(fractions) < 1e-9).all(), "the drivers are not in descending order"
        named = {self.get_values(rows, column).name for column in (*drivers, target)}
        for name, values in rows.drop(columns=named).items():
            # Identifiers and free text are not drivers.
            if values.nunique() <= values.count() / 2 or (values.dtype.kind == "f" and (values % 1).any()):
                fraction = min(self.compute_explained_fractions(rows, name, noun, target))
                assert fraction < fractions[-1] + 1e-9, f"{name} explains {fraction}"

    def verify_rank_correlation(self, rows, column, correlation, target):
        pairs = pd.concat([self.get_values(rows, column), self.get_values(rows, target)], axis=1).dropna()
        assert_rounds_to(np.corrcoef(pairs.rank().T)[0, 1], correlation)

    def verify_formula(self, rows, enumeration, percentage, target):
        columns = [self.get_values(rows, name) for name in (*self.split_enumeration(enumeration), target)]
        values = pd.concat(columns, axis=1).dropna().to_numpy(float)
        design = np.column_stack([values[:, :-1], np.ones(len(values))])
        residuals = values[:, -1] - design @ np.linalg.lstsq(design, values[:, -1])[0]
        assert_rounds_to(1 - residuals.var() / values[:, -1].var(), percentage)

    def verify_missing_counts(self, rows, incomplete_count, column_count, enumeration):
        counts = rows.isna().sum()
        assert_rounds_to((counts > 0).sum(), incomplete_count)
        assert_rounds_to(len(counts), column_count)
        items = self.split_enumeration(enumeration, rf" \(({NUMBER}) rows?, ({NUMBER}%)\)")
        for (column, count, percentage), expected in zip(items, counts.nlargest(len(items)), strict=True):
            assert self.get_values(rows, column).isna().sum() == expected == parse_number(count)
            assert_rounds_to(expected / len(rows), percentage)

    def verify_block(self, rows, enumeration, row_count):
        columns, more = self.split_enumeration(enumeration), re.search(r" and (\d+) more$", enumeration)
        masks = [self.get_values(rows, column).isna() for column in columns]
        assert all(mask.equals(masks[0]) for mask in masks)
        assert rows.isna().eq(masks[0], axis=0).all().sum() == len(columns) + int(more[1] if more else 0)
        assert_rounds_to(masks[0].sum(), row_count)

    def get_variable(self, rows, column, conditions):
        if column:
            return self.get_values(rows, column).astype(float)
        is_present = self.get_values(rows, self.list_columns(conditions)[0]).notna()
        return self.evaluate(rows, conditions).astype(float).where(is_present)

    def verify_reversal(self, rows, *fields):
        outcome, outcome_conditions, trend, predictor, correlation, difference, conditions, *means = fields[
            :9
        ]
        opposite, reversed_count, group_count, is_partial, noun, stratifier, edges, *bounds = fields[9:]
        x, y = (
            self.get_variable(rows, predictor, conditions),
            self.get_variable(rows, outcome, outcome_conditions),
        )
        bins = [float(edge) for edge in edges.split(", ")] if edges else None if noun == "group" else noun
        pairs = pd.DataFrame({"x": x, "y": y}).dropna()
        pooled, sign = np.corrcoef(pairs.T)[0, 1], 1 if (trend or difference) in ("rises", "higher") else -1
        assert np.sign(pooled) == sign == (1 if opposite in ("falls", "lower") else -1)
        groups = [group for _, group in pairs.groupby(self.get_groups(rows, stratifier, bins))]
        within = [
            np.corrcoef(group.T)[0, 1] for group in groups if len(group) >= 10 and group.nunique().min() > 1
        ]
        assert_rounds_to(len(within), group_count)
        assert (len(within) < len(groups)) == bool(is_partial)
        assert_rounds_to(sum(value * sign < -1e-9 for value in within), reversed_count or group_count)
        if trend:
            claims = zip((pooled, min(within), max(within)), (correlation, *bounds), strict=True)
        else:
            claims = zip((y[x == 1].mean(), y[x == 0].mean()), means, strict=True)
        for actual, text in claims:
            assert_rounds_to(actual, text)


def evaluate_predicate(values, predicate):
    if predicate.startswith("is missing"):
        return values.isna()
    if match := re.fullmatch(f"is from ({NUMBER}) to under ({NUMBER})", predicate):
        return values.between(parse_number(match[1]), parse_number(match[2]), inclusive="left")
    if match := re.fullmatch(f"is in ({DATE})( or later)?", predicate):
        start, _, end = match[1].partition("/")
        periods = pd.Period(start), pd.Period(end or start)
        return (values >= periods[0].start_time) & ((values <= periods[1].end_time) | bool(match[2]))
    name, term = re.fullmatch(f"({'|'.join(OPERATORS)}) (.*)", predicate).groups()
    if term.startswith("“"):
        # Long values are truncated.
        is_truncated = term.endswith("…”") and name == "is"
        return OPERATORS["starts with" if is_truncated else name](
            values.astype("str"), term[1 : -1 - is_truncated]
        )
    term = pd.Period(term.partition("/")[0]).start_time if values.dtype.kind == "M" else parse_number(term)
    return OPERATORS[name](values, term)
