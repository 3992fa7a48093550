"""The `--no-sandbox` option of the commands that run contributions in workers."""

import click

lazy from ballet.workers.sandbox.consent import disable_sandbox


def _apply_no_sandbox(context: click.Context, _parameter: click.Parameter, is_set: bool) -> None:
    if is_set:
        # The root context is closed even if a later argument is invalid.
        context.find_root().with_resource(disable_sandbox())


no_sandbox_option = click.option(
    "--no-sandbox",
    is_flag=True,
    expose_value=False,
    callback=_apply_no_sandbox,
    help="Run contributions with access to your files and the network.",
)
