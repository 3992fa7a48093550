"""`ballet start-new-feature`: creates a branch and a contribution file."""

import os

import click

from ballet.cli.locking import open_project
from ballet.errors import BalletError
from ballet.reporting.output import Output, json_option
lazy from ballet.contribution import Contribution, normalize_login
lazy from ballet.template.rendering import render_template


@click.command("start-new-feature")
@click.option("--user", prompt="Your GitHub login", help="Your GitHub login.")
@click.option("--name", prompt="The feature's name", help="A short name, such as lot_ratio.")
@click.option("--stage", is_flag=True, help="Create a stage, which transforms the table before all features.")
@click.option("--no-branch", is_flag=True, help="Write the file without switching branches.")
@json_option
def start_new_feature(user: str, name: str, stage: bool, no_branch: bool, as_json: bool) -> None:
    """Create a branch from the default branch's tip, and a file to edit."""
    with open_project(lock=not no_branch) as project:
        slug = "_".join(name.replace("-", " ").split())
        contribution = Contribution(normalize_login(user), "stage" if stage else "feature", slug)
        if Contribution.parse(contribution.name) != contribution:
            raise BalletError(
                f"The user {user!r} and the name {name!r} may contain only letters, digits, - and _."
            )
        file = project.contrib_dir / contribution.name
        if file.exists() or (
            not no_branch and contribution.name in project.read_sources(project.repository.get_tip())
        ):
            raise BalletError(f"{contribution.name} already exists. Edit it, or choose another name.")
        template_variables = {
            "directory": file.parent.name,
            "slug": slug,
            "title": slug.replace("_", " ").strip().capitalize(),
        }
        files = render_template(contribution.kind, template_variables)

        branch = None if no_branch else contribution.branch
        if branch:
            project.repository.run_locked(
                "switch", "--quiet", "--no-overwrite-ignore", "--create", branch, project.repository.get_tip()
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        for filename, content in files.items():
            if not (file.parent / filename).exists():
                (file.parent / filename).write_bytes(content)
    output = Output(as_json)
    if branch:
        output.print_message(f"Switched to the new branch {branch}.")
    output.print_message(f"Edit {os.path.relpath(file)}, run `ballet validate`, and commit it.")
    output.print_document({"branch": branch, "file": str(file), "contribution": contribution.name})
