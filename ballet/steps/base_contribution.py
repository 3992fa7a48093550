"""The base class of `Feature` and `Stage`: input columns, and the steps that transform them."""

import copy
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Self

import pandas as pd
from pandas.errors import ChainedAssignmentError
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ballet.data.context import FitContext, use_fit_context
from ballet.serialization.archive import Portable
from ballet.steps.chain import Chain
from ballet.steps.column_set import ColumnSet
from ballet.steps.encoders import allow_unseen_categories
from ballet.steps.errors import FeatureError
from ballet.steps.inputs import Inputs, require_frame, resolve_input
from ballet.steps.introspection import iterate_estimators, list_step_names
from ballet.steps.step import Step
from ballet.steps.values import as_target

type ChainFitter = Callable[[Chain, Any, Any], Any]
"""Fits a chain on a value and a target, and returns the chain's output."""


class BaseContribution(Portable, BaseEstimator):
    """Selects the `input` columns of a table and runs the steps of `transformer` on them."""

    is_contribution = True
    accepts_invalid_values = False
    """Whether the steps receive values that cannot be converted to their column's training dtype."""
    input: Any
    transformer: Any
    name: str | None
    source: str | None
    uses_neighbours: bool
    notes_: list[str]
    defined_at: tuple[str, int]
    """The file and line of the constructor call."""

    @property
    def author(self) -> str | None:
        """The user in the module name `source`."""
        packages = (self.source or "").split(".")[-2::-1]
        return next((name.removeprefix("user_") for name in packages if name.startswith("user_")), None)

    @property
    def step_names(self) -> list[str]:
        """The names of the steps in order, including nested estimators."""
        return list_step_names(self.transformer)

    @property
    def needs_neighbours(self) -> bool:
        """Whether a row's values depend on other rows of its batch, by `uses_neighbours` or a lag step."""
        estimators = iterate_estimators(self.transformer)
        return self.uses_neighbours or any(getattr(step, "needs_neighbours", False) for step in estimators)

    @property
    def may_use_target(self) -> bool:
        """After fitting: False if no step can have read the target."""
        return self.chain_.may_use_target

    @property
    def has_contributed_code(self) -> bool:
        """After fitting: False if every step is a library's estimator that is given no function."""
        for estimator in iterate_estimators(self.chain_):
            module = type(estimator).__module__
            attributes = vars(estimator).values() if hasattr(estimator, "__dict__") else ()
            if not module.startswith(("ballet.", "sklearn.")) or any(map(_is_function, attributes)):
                return True
        return False

    def input_columns(self, X: pd.DataFrame) -> list[Hashable]:
        """Return the names of the columns of `X` that `input` selects.

        Parameters
        ----------
        X : pandas.DataFrame

        Returns
        -------
        list

        Examples
        --------
        >>> from ballet import Feature
        >>> Feature(lambda table: table.columns[1:], None).input_columns(pd.DataFrame(columns=["a", "b"]))
        ['b']
        """
        return resolve_input(self._get_input_selector(), X)[0]

    def use_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Replace the side tables of the fitted steps by the `tables` of the same names."""
        for estimator in iterate_estimators(self.chain_):
            # A step that contains other steps also keeps their unfitted originals.
            if hasattr(estimator, "use_table") and hasattr(estimator, "join_") and estimator.table in tables:
                estimator.use_table(tables[estimator.table])

    def fit_chain(
        self, X: pd.DataFrame, y: Any, context: FitContext | None, fitter: ChainFitter = Chain.fit_transform
    ) -> Any:
        """Fit a copy of the steps with `fitter`, and return the last step's output for `X`."""
        if not len(require_frame(X)):
            raise FeatureError("There are no rows to fit on.", "Pass a table with at least one row.")
        inputs = Inputs(self._get_input_selector(), X, self.accepts_invalid_values)
        chain, value = Chain(self.transformer), inputs.create_input(inputs.read_columns(X))
        self.notes_ = []
        with use_fit_context(context), use_step_settings():
            result = fitter(chain, value, None if y is None else as_target(y, value.index))
        self.notes_ = list(dict.fromkeys([*self.notes_, *finalize_steps(chain.steps)]))
        self.inputs_, self.chain_ = inputs, chain
        return result

    def convert_result(self, result: Any, X: pd.DataFrame, fit: bool = False) -> Any:
        """Validate the last step's `result` for `X`, and convert it to the contribution's output type."""
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        try:
            return dict(super().get_params(deep))
        except AttributeError, RuntimeError:
            # A contributed class does not store its constructor arguments under their names.
            return dict(super().get_params(deep=False))

    def __sklearn_clone__(self) -> Self:
        clone = object.__new__(type(self))
        clone.__dict__.update(
            copy.deepcopy({name: value for name, value in vars(self).items() if name[-1] != "_"})
        )
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return "chain_" in vars(self)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        steps = None if self.transformer is None else f"[{', '.join(self.step_names)}]"
        return f"{type(self).__name__}(input={self.input!r}, transformer={steps}{name})"

    def _get_input_selector(self) -> Any:
        return self.input

    def _record_location(self) -> None:
        frame = inspect.currentframe()
        while frame and frame.f_back and frame.f_code.co_name in ("_record_location", "__init__"):
            frame = frame.f_back
        self.defined_at = (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)

    def _transform_chain(self, columns: ColumnSet) -> Any:
        """Run the steps on the result of `read_columns`. The caller applies `use_step_settings`."""
        chain, inputs = self.chain_, self.inputs_
        arrays = [columns.arrays[name] for name in inputs.names]
        if chain.steps and (matrix := chain.steps[0].stack_input(arrays)) is not None:
            return chain.transform(matrix)
        create_input = partial(inputs.create_input, columns, squeeze=not chain.needs_frame)
        return chain.transform(create_input(), create_input)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")


def _is_function(value: Any) -> bool:
    is_library_function = str(getattr(value, "__module__", "")).startswith(("numpy", "pandas", "sklearn"))
    return callable(value) and not isinstance(value, type) and not is_library_function


def finalize_steps(steps: list[Step]) -> list[str]:
    """Make the fitted `steps` accept unseen categories, and return their notes."""
    notes: list[str | None] = []
    for estimator in iterate_estimators(steps):
        notes += (
            estimator.get_notes() if isinstance(estimator, Step) else [allow_unseen_categories(estimator)]
        )
    return [note for note in notes if note]


@contextmanager
def use_step_settings() -> Iterator[None]:
    """Run steps as validation ran them: with array output, and with chained assignment as an error.

    pandas only warns about a chained assignment, and then discards it.
    """
    is_default = get_config()["transform_output"] == "default"
    with (
        nullcontext() if is_default else config_context(transform_output="default"),
        warnings.catch_warnings(action="error", category=ChainedAssignmentError),
    ):
        yield
