"""`ballet suggest`: write feature files that a feature search finds and that pass validation."""

from collections.abc import Iterator
from pathlib import Path

import click

from ballet.cli.eda import policy_option, seed_option
from ballet.cli.sandbox import no_sandbox_option
from ballet.errors import BalletError
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_paragraph
from ballet.runtime.formatting import format_count
lazy from ballet.analysis.suggestions import Suggestions, find_suggestions
lazy from ballet.autoeda.policy import Policy
lazy from ballet.ci.validation import Validator
lazy from ballet.contribution import Contribution, normalize_login
lazy from ballet.project import Project


@click.command()
@click.option("--user", required=True, help="Your GitHub login.")
@click.option(
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The directory to write user_*/feature_*.py into.",
)
@click.option(
    "--count",
    "max_count",
    type=click.IntRange(1),
    default=25,
    show_default=True,
    help="The maximum file count.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=600,
    show_default=True,
    help="Seconds. After half of them, the search validates what it has found.",
)
@policy_option
@seed_option
@no_sandbox_option
@json_option
def suggest(
    user: str,
    output_directory: Path,
    max_count: int,
    timeout: float,
    policy_path: Path | None,
    seed: int,
    as_json: bool,
) -> None:
    """Search for features that lower a boosted model's held-out loss, and write those that pass validation."""
    login = normalize_login(user)
    if Contribution.parse(Contribution(login, "feature", "name").name) is None:
        raise BalletError(f"--user is {user!r}; expected only letters, digits, - and _.")
    project = Project.find()
    with show_progress("Searching") as on_progress, Validator(project) as validator:
        validator.extractor.runs_own_drafts = True
        policy = Policy.load(policy_path) if policy_path else Policy.load_default()
        suggestions = find_suggestions(validator, login, policy, seed, max_count, timeout, on_progress)

    files = {output_directory / name: file for name, file in suggestions.files.items()}
    for path, file in files.items():
        if path.exists() and path.read_bytes().replace(b"\r\n", b"\n") != file.source.encode():
            raise BalletError(f"{path} exists and would be overwritten. Move it, or use another --output.")
    output = Output(as_json)
    for path, file in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.source, encoding="utf-8")
        output.print_message(str(path), bold=True)
        show_paragraph(output, file.description)
    if files:
        output.print_message()
    for paragraph in _describe_result(suggestions, output_directory, project.config.baseline == "raw"):
        show_paragraph(output, paragraph, indent=0)
    gain = suggestions.gain and {
        "fraction": suggestions.gain.fraction,
        "standard_error": suggestions.gain.standard_error,
        "rows": suggestions.test_row_count,
    }
    output.print_document(
        {
            "written": list(map(str, files)),
            "tried": suggestions.candidate_count,
            "gain": gain,
            "timed_out": suggestions.has_timed_out,
        }
    )


def _describe_result(suggestions: Suggestions, output_directory: Path, has_baseline: bool) -> Iterator[str]:
    if gain := suggestions.gain:
        yield (
            f"On {suggestions.test_row_count:,} rows that the search did not use, a boosted model's "
            f"{suggestions.loss_title} is {abs(gain.fraction):.1%} {'lower' if gain.fraction > 0 else 'higher'} "
            f"than with the project's features alone (standard error {gain.standard_error:.1%})."
        )
    candidates = format_count(suggestions.candidate_count, "candidate")
    if len(suggestions.files) == 1:
        yield (
            f"Wrote 1 of {candidates}. It passes validation. Submit it with `ballet submit FILE`, "
            f"or merge it with `ballet simulate {output_directory} --apply`."
        )
    elif suggestions.files:
        yield (
            f"Wrote {len(suggestions.files)} of {candidates}. They pass validation, "
            "individually and jointly. Submit one with `ballet submit FILE`, "
            f"or merge all with `ballet simulate {output_directory} --apply`."
        )
    else:
        yield (
            "Nothing was written: no candidate both lowers the held-out loss and passes validation "
            f"({suggestions.candidate_count:,} tried)."
        )
    if suggestions.has_timed_out:
        yield "The search stopped early. A longer --timeout may find more."
    if suggestions.possible_leaks:
        yield f"Omitted because of possible target leakage: {', '.join(suggestions.possible_leaks)}."
        advice = "If its inputs are known before the target, write such a feature and submit it for review"
        yield f"{advice}." if has_baseline else f"{advice}, or set `baseline: raw`."
