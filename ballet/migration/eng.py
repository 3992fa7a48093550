"""The version 1 classes of `ballet.eng`. The keys are stored names and never change."""

from typing import Any

from ballet.migration import eng_joins, eng_times
from ballet.migration.mapping import Entry, State
lazy from ballet.eng.parameters import to_list
lazy from ballet.steps.chain import SubsetStep


def _create_subset_step(state: State) -> State:
    if "chain_" in state:
        step = state["step_"] = SubsetStep(state["input"], None, state["alias"])
        step.transformer, step.input_names = state.pop("chain_"), state.pop("names_")
        step.is_series, step.output_names = state.pop("single_"), state.pop("labels_")
    return state


def _pop_join_arguments(
    state: State,
) -> tuple[str, list[Any], str | None, bool, list[bool], bool, eng_joins.SortedRows]:
    key_names, are_keys_numeric = list(state.pop("key_")), state.pop("numeric_")
    is_time_numeric, rows = state.pop("numeric_time_"), state.pop("rows_")
    return (
        state["table"],
        key_names,
        state["time"],
        state["inclusive"],
        are_keys_numeric,
        is_time_numeric,
        rows,
    )


def _create_lookup_join(state: State) -> State:
    """Move the attributes of a fitted `Lookup` to a version 1 join. A later `fit` creates a current one."""
    if "rows_" in state:
        state["join_"] = eng_joins.LookupJoin(*_pop_join_arguments(state), state.pop("values_"))
    return state


def _create_aggregate_join(state: State) -> State:
    """Move the attributes of a fitted `Aggregate` to a version 1 join. A later `fit` creates a current one."""
    if "rows_" in state:
        column_name = state["column"]
        statistics = to_list(state["statistics"]) or ["count" if column_name is None else "mean"]
        state["join_"] = eng_joins.AggregateJoin(
            *_pop_join_arguments(state), column_name, statistics, state["window"], state.pop("running_")
        )
    return state


ENTRIES = {
    "eng.columnwise.ConditionalTransformer": Entry("ballet.eng.base:ConditionalTransformer"),
    "eng.columnwise.SubsetTransformer": Entry(
        "ballet.eng.base:SubsetTransformer", convert=_create_subset_step
    ),
    "eng.dates.Cyclical": Entry("ballet.eng.dates:Cyclical"),
    "eng.dates.DateParts": Entry("ballet.eng.dates:DateParts", added={"_parse_dates": eng_times.parse_dates}),
    "eng.dates.DaysBetween": Entry(
        "ballet.eng.dates:DaysBetween", added={"_parse_dates": eng_times.parse_instants}
    ),
    "eng.dates.DaysSince": Entry(
        "ballet.eng.dates:DaysSince", added={"_parse_dates": eng_times.parse_instants}
    ),
    "eng.groupwise.GroupedFunctionTransformer": Entry("ballet.eng.base:GroupedFunctionTransformer"),
    "eng.groupwise.GroupwiseTransformer": Entry(
        "ballet.eng.base:GroupwiseTransformer",
        {"names_": "group_output_names_", "new_labels_": "output_names_"},
    ),
    "eng.misc.BoxCoxTransformer": Entry("ballet.eng.misc:BoxCoxTransformer"),
    "eng.misc.ColumnSelector": Entry("ballet.eng.misc:ColumnSelector"),
    "eng.misc.ComputedValueTransformer": Entry("ballet.eng.misc:ComputedValueTransformer"),
    "eng.misc.IdentityTransformer": Entry("ballet.eng.misc:IdentityTransformer"),
    "eng.misc.NamedFramer": Entry("ballet.eng.misc:NamedFramer"),
    "eng.misc.ValueReplacer": Entry("ballet.eng.misc:ValueReplacer"),
    "eng.missing.NullFiller": Entry("ballet.eng.missing:NullFiller"),
    "eng.missing.NullIndicator": Entry("ballet.eng.missing:NullIndicator"),
    "eng.sidetables.Aggregate": Entry(
        "ballet.eng.sidetables:Aggregate",
        added={"where": None, "max_rows": None, "max_table_age": None},
        convert=_create_aggregate_join,
    ),
    "eng.sidetables.Lookup": Entry(
        "ballet.eng.sidetables:Lookup",
        added={"window": None, "where": None, "max_table_age": None},
        convert=_create_lookup_join,
    ),
    "eng.sidetables._SortedRows": Entry("ballet.migration.eng_joins:SortedRows", {"places": "sort_keys"}),
    "eng.text.Contains": Entry("ballet.eng.text:Contains"),
    "eng.text.TextStats": Entry("ballet.eng.text:TextStats"),
    "eng.text.TextVectors": Entry(
        "ballet.eng.text:TextVectors", {"vectoriser_": "vectorizer_", "directions_": "projection_"}
    ),
    "eng.transformer.BaseTransformer": Entry("ballet.eng.base:BaseTransformer"),
    "eng.transformer.NoFitMixin": Entry("ballet.eng.base:NoFitMixin"),
    "eng.transformer.SimpleFunctionTransformer": Entry("ballet.eng.base:SimpleFunctionTransformer"),
    "eng.ts.Lag": Entry("ballet.eng.ts:Lag", added={"_parse_times": eng_times.rank_times}),
    "eng.ts.LagImputer": Entry("ballet.eng.missing:LagImputer"),
    "eng.ts.MultiLagger": Entry("ballet.eng.ts:MultiLagger"),
    "eng.ts.Rolling": Entry(
        "ballet.eng.ts:Rolling",
        added={
            "_parse_times": eng_times.rank_times,
            "_compute_statistic": eng_times.compute_rolling_statistic,
        },
    ),
    "eng.ts.SingleLagger": Entry("ballet.eng.ts:SingleLagger"),
    "eng.ts.TimeSincePrevious": Entry(
        "ballet.eng.ts:TimeSincePrevious", added={"_parse_times": eng_times.parse_times}
    ),
    "eng.ts.make_multi_lagger": Entry("ballet.eng.ts:make_multi_lagger"),
}
