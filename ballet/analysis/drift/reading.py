"""Reads a table of new rows in batches, with its target if it has one."""

from collections.abc import Iterator

import pandas as pd

from ballet.batch.batching import BatchInput
from ballet.batch.transformer import Summary
from ballet.config.data import ReadOptions
from ballet.pipeline import FeaturePipeline
from ballet.tables.columns import to_pandas
from ballet.tables.locations import Location
from ballet.tables.reading import read_parts

# Bounds the memory of a batch's events. Chosen by judgment.
MAX_BATCH_ROW_COUNT = 50_000


def read_batches(
    pipeline: FeaturePipeline, path: Location, options: ReadOptions
) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
    """Yield the rows at `path` and their target. A pipeline that reads neighboring rows gets one batch."""
    source, target = BatchInput(pipeline, path, options), pipeline.target
    is_whole, start_index = bool(pipeline.needs_neighbours), 0
    names = [*source.readers, *([target] if target else [])]
    target_profile = pipeline.profile_["target"] if pipeline.profile_ else None
    if target and target_profile and (column_type := target_profile["type"]):
        # The reader then matches the name in any letter case, and keeps a class such as 01 as it is written.
        options = options.model_copy(update={"columns": {target: column_type, **options.columns}})
    for raw_table, typed_table in read_parts(path, options, names, as_single_part=is_whole):
        table = source.create_chunk(raw_table, typed_table, Summary()).rows
        batch_size = len(table) if is_whole else min(source.batch_size, MAX_BATCH_ROW_COUNT)
        for offset in range(0, len(table), max(batch_size, 1)):
            rows = to_pandas(table[offset : offset + batch_size])
            rows.index += start_index + offset
            yield rows, rows.get(target)
        start_index += len(table)
