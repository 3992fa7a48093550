"""The version 1 classes of the pipeline and its steps. The keys are stored names and never change."""

from ballet.migration.mapping import Entry, State
lazy from ballet.column_names import number_duplicates
lazy from ballet.migration.schema import add_schemas
lazy from ballet.migration.writable import WritableInput

_STEP = {"inner": "transformer"}
_FUNCTION_STEP = _STEP | {"turns_text_into_numbers": "converts_text_to_numbers"}
_INPUTS = {"repairing": "accepts_invalid_values", "single": "is_series", "never_blank": "complete_names"}
_ARRAY_STEP = _STEP | {"labels": "input_labels", "as_array": "converts_to_array"}
_ENCODER_STEP = _STEP | {
    "labels": "input_labels",
    "holds_objects": "is_object",
    "mixed": "is_mixed",
    "places": "cache_indices",
    "remembered": "cache",
}


def _convert_pipeline(state: State) -> State:
    """Keep the column names of version 1, which did not escape them and numbered the duplicates."""
    if "fitted_features_" in state:
        features = [fitted.feature for fitted in state["fitted_features_"]]
        names = [name for feature in features for name in feature.get_feature_names_out()]
        state["feature_names_out_"] = number_duplicates(names)
        state = add_schemas(state)
    return state


def _wrap_writing_step(state: State) -> State:
    if state.pop("writes_to_views", False):
        state["transformer"] = WritableInput(state["transformer"])
    return state


ENTRIES = {
    "pipeline.FeaturePipeline": Entry(
        "ballet.pipeline:FeaturePipeline",
        {"served_": "fitted_features_"},
        added={"reserved_names": (), "read_options": None, "table_read_options": None},
        convert=_convert_pipeline,
    ),
    "feature.Feature": Entry("ballet.feature:Feature"),
    "stage.Stage": Entry("ballet.stage:Stage"),
    "serving.ServedFeature": Entry("ballet.pipeline.serving:FittedFeature", {"watched": "complete_inputs"}),
    "config.SplitConfig": Entry("ballet.config:SplitConfig"),
    "context.FitContext": Entry("ballet.data.context:FitContext"),
    "errors.BalletError": Entry("ballet.errors:BalletError"),
    "steps.errors.FeatureError": Entry("ballet.steps.errors:FeatureError"),
    "steps.chain.Chain": Entry("ballet.steps.chain:Chain"),
    "steps.chain.FeatureStep": Entry(
        "ballet.steps.chain:FeatureStep", _FUNCTION_STEP, convert=_wrap_writing_step
    ),
    "steps.inputs.Inputs": Entry("ballet.steps.inputs:Inputs", _INPUTS),
    "steps.step.FunctionStep": Entry(
        "ballet.steps.step:FunctionStep", _FUNCTION_STEP, convert=_wrap_writing_step
    ),
    "steps.step.ClassStep": Entry("ballet.steps.step:ClassStep", _FUNCTION_STEP, convert=_wrap_writing_step),
    "steps.library.LibraryStep": Entry("ballet.steps.library:LibraryStep", _STEP),
    "steps.library.ArrayStep": Entry("ballet.steps.library:ArrayStep", _ARRAY_STEP),
    "steps.encoders.EncoderStep": Entry("ballet.steps.encoders:EncoderStep", _ENCODER_STEP),
    "steps.encoders.LabelStep": Entry(
        "ballet.steps.encoders:LabelStep", _STEP | {"binarises": "is_binarizer"}
    ),
    "steps.writable.WritableFrame": Entry("ballet.migration.writable:WritableFrame"),
    "steps.writable.WritableSeries": Entry("ballet.migration.writable:WritableSeries"),
}
