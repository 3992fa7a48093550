"""The command `inspect-pipeline`."""

from pathlib import Path
from typing import Any

import click

from ballet.reporting.output import Output, json_option
from ballet.runtime.formatting import format_count
from ballet.serialization.header import read_header
from ballet.serialization.inspection import PipelineFacts, compare_facts, read_facts
lazy from ballet.migration.inspection import read_version_1_facts

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("path", metavar="FILE", type=_EXISTING_FILE)
@click.argument("new_path", metavar="[NEW_FILE]", type=_EXISTING_FILE, required=False)
@json_option
def inspect_pipeline(path: Path, new_path: Path | None, as_json: bool) -> None:
    """Print a saved pipeline's commit, data digest, versions, inputs and columns. None of its code runs.

    With NEW_FILE, list the columns that it adds, removes and changes.
    """
    output, facts = Output(as_json), read_pipeline_facts(path)
    if new_path is None:
        _print_facts(output, facts)
        output.print_document(_create_document(facts))
        return
    new_facts = read_pipeline_facts(new_path)
    comparison = compare_facts(facts, new_facts)
    for key in ("commit", "data_digest"):
        before, after = getattr(facts, key), getattr(new_facts, key)
        if before != after:
            output.print_message(f"{key}: {before or 'not recorded'} -> {after or 'not recorded'}")
    for key in ("added", "removed", "changed"):
        output.print_message(f"{key}: {len(comparison[key]):,}")
        for column in comparison[key]:
            reasons = f"  ({', '.join(comparison['changes'][column])})" if key == "changed" else ""
            output.print_message(f"  {column}{reasons}")
    if 1 in (facts.format, new_facts.format):
        output.print_message(
            "Format 1 does not show a change of code or of fitted values. See migrate-pipeline."
        )
    for name in comparison["not_compared"]:
        output.print_message(f"  {name} has no column names in format 1, and was not compared.")
    output.print_document(comparison | {"old": _create_document(facts), "new": _create_document(new_facts)})


def read_pipeline_facts(path: Path) -> PipelineFacts:
    with path.open("rb") as file:
        header = read_header(file, path)
        return (read_version_1_facts if header["version"] == 1 else read_facts)(header, file.read(), path)


def _create_document(facts: PipelineFacts) -> dict[str, Any]:
    return {
        "format": facts.format,
        "commit": facts.commit,
        "uncommitted_files": facts.uncommitted_files,
        "data_digest": facts.data_digest,
        "versions": facts.versions,
        "inputs": facts.inputs,
        "columns": list(facts.columns),
        "contributions": facts.columns,
        "unnamed_column_counts": facts.unnamed_column_counts,
    }


def _print_facts(output: Output, facts: PipelineFacts) -> None:
    output.print_message(f"format: {facts.format}")
    output.print_message(f"commit: {facts.commit or 'not recorded'}")
    for path in facts.uncommitted_files:
        output.print_message(f"  uncommitted: {path}")
    output.print_message(f"data_digest: {facts.data_digest or 'not recorded'}")
    sections = {"versions": facts.versions, "inputs": facts.inputs, "columns": facts.columns}
    for heading, entries in sections.items():
        output.print_message(f"{heading}:")
        width = max(map(len, entries), default=0)
        for name, value in entries.items():
            output.print_message(f"  {name:<{width}}  {value}")
    for name, count in facts.unnamed_column_counts.items():
        output.print_message(
            f"  {format_count(count, 'column')} of {name}, whose names format 1 does not record"
        )
