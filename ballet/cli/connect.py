"""`ballet connect` and `ballet download-data`."""

import click

from ballet.reporting.output import Output, json_option
lazy from ballet.github_app import assets, setup
lazy from ballet.project import Project


@click.command()
@click.argument("repository", metavar="OWNER/REPO")
@click.option("--private/--public", default=None, help="The visibility of the repository and its data.")
@click.option(
    "--upload-data/--no-upload-data",
    default=None,
    help="Upload tables outside git as release assets. By default, only public ones; private ones need --private.",
)
@json_option
def connect(repository: str, private: bool | None, upload_data: bool | None, as_json: bool) -> None:
    """Create the project's GitHub repository, push to it, and apply the settings that its workflows need.

    The token comes from GITHUB_TOKEN, GH_TOKEN or `gh`. For GitHub Enterprise, give the repository's URL.
    """
    if private is None:
        raise click.UsageError("Specify --public or --private: the project's data is pushed with it.")
    output = Output(as_json)
    url = setup.connect_repository(
        Project.find(), repository, private, lambda text: output.print_message(text, fg="yellow"), upload_data
    )
    output.print_message(f"The project is at {url}, and accepts pull requests.")
    output.print_document({"url": url})


@click.command("download-data")
@json_option
def download_data(as_json: bool) -> None:
    """Download the tables that are release assets into the cache. A private repository needs your token."""
    output = Output(as_json)
    paths = [str(path) for path in assets.download_assets(Project.find().config.data)]
    output.print_message("\n".join(paths) or "No table of this project is a release asset.")
    output.print_document({"files": paths})
