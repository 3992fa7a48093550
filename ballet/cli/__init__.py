"""The `ballet` command. Each subcommand's module is imported on demand, to keep start-up fast."""

import sys
from importlib import import_module

import click

from ballet.errors import BalletError
from ballet.runtime.version import __version__
from ballet.workers.machine_failures import is_machine_failure
lazy from ballet.reporting.output import escape_controls, print_document

# Help heading -> command name -> ("module:function" under ballet.cli, summary).
COMMANDS = {
    "Start": {
        "demo": ("demo:demo", "Run the full life cycle on the bundled Ames housing table."),
        "quickstart": ("quickstart:quickstart", "Create a project from a table and a target."),
    },
    "Contribute": {
        "start-new-feature": ("start:start_new_feature", "Create a branch and a feature file to edit."),
        "validate": ("validate:validate", "Validate a feature file, or this branch's change."),
        "submit": ("submit:submit", "Open or update the pull request for a feature file."),
        "features": ("features:features", "List the features, and the unused columns."),
        "suggest": ("suggest:suggest", "Generate feature files from the data."),
    },
    "Maintain": {
        "merge": ("merge:merge", "Validate a branch, merge it, and prune."),
        "prune": ("prune:prune", "List or remove redundant features."),
        "reconsider": ("reconsider:reconsider", "Evaluate rejected features together."),
        "pin": ("pin:pin", "Exclude a feature from pruning."),
        "restore": ("pin:restore", "Restore a pruned feature from git history."),
        "check": ("check:check", "Run the API checks on every contribution."),
        "doctor": ("doctor:doctor", "Check this machine, the project and its repository."),
        "simulate": ("simulate:simulate", "Run a directory of feature files through the life cycle."),
        "metrics": ("metrics:metrics", "Evaluate models on the features."),
        "site": ("site:site", "Build the project's static site."),
        "update-project-template": ("update:update_project_template", "Merge the current project template."),
    },
    "GitHub": {
        "connect": ("connect:connect", "Create and configure the project's GitHub repository."),
        "download-data": ("connect:download_data", "Download the tables that are release assets."),
        "app": ("app:app", "Serve or register the GitHub App."),
        "actions": ("actions:actions", "Run a step of the project's workflows."),
    },
    "Use": {
        "engineer-features": ("engineer:engineer_features", "Transform a table into the feature matrix."),
        "fit": ("engineer:fit", "Fit the pipeline and save it to a file."),
        "inspect-pipeline": ("inspection:inspect_pipeline", "Describe a saved pipeline, or compare two."),
        "drift": ("drift:drift", "Compare new rows with the training rows."),
        "migrate-pipeline": ("migrate:migrate_pipeline", "Convert a pipeline saved by Ballet 0.1.0."),
        "clean": ("clean:clean", "Detect and repair erroneous cells in a table."),
        "eda": ("eda:eda", "Explore a table, or train an exploration policy from logs."),
    },
}
_ENTRY_POINTS = {
    name: entry_point for section in COMMANDS.values() for name, (entry_point, _) in section.items()
}


class CommandError(click.ClickException):
    exit_code = 2


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ENTRY_POINTS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ENTRY_POINTS:
            return None
        module, _, function = _ENTRY_POINTS[cmd_name].partition(":")
        return getattr(import_module(f"ballet.cli.{module}"), function)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(23), summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit:
            raise
        except (BalletError, OSError) as error:
            print_document({"error": str(error)})
            raise CommandError(escape_controls(str(error))) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)
        except Exception as error:
            if is_machine_failure(error):
                message = f"There is not enough memory, which is not a verdict. {error}".strip()
                print_document({"error": message})
                raise CommandError(escape_controls(message)) from error
            # Python exits with 1 on an unhandled exception, which a script would interpret as a rejection.
            sys.excepthook(*sys.exc_info())
            click.echo("This is a bug in Ballet, not a verdict. Please report it.", err=True)
            ctx.exit(3)


@click.group(
    cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="ballet")
def main() -> None:
    """Collaborative feature engineering.

    Exit status: 0 success or accepted, 1 rejected, 2 error, 3 internal error.
    """
