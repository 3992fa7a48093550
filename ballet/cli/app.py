"""`ballet app`: the GitHub App."""

import logging
from pathlib import Path

import click

from ballet.reporting.output import Output
from ballet.runtime.extras import require_extra
lazy from ballet.github_app import manifest, server
lazy from ballet.github_app.app import App, Credentials
lazy from ballet.github_app.client import Host


@click.group()
def app() -> None:
    """Serve or register the GitHub App. A project works without it, from its workflows."""


@app.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="The port to listen on."
)
@click.option(
    "--sweep",
    "poll_interval_seconds",
    type=click.FloatRange(0, min_open=True),
    default=600,
    show_default=True,
    help="Seconds between polls of all repositories, which recover from lost events.",
)
def serve(host: str, port: int, poll_interval_seconds: float) -> None:
    """Handle GitHub's webhooks at POST /webhook, and health checks at GET /health.

    Reads BALLET_APP_ID, BALLET_APP_PRIVATE_KEY (the key's text), BALLET_WEBHOOK_SECRET and,
    for GitHub Enterprise, GITHUB_API_URL. Run one instance for each app.
    """
    require_extra("app")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # urllib3's warnings include URLs, and the URL of a job log is signed.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    server.serve_webhooks(
        App(Host.from_environment(), Credentials.from_environment()), host, port, poll_interval_seconds
    )


@app.command()
@click.option("--url", required=True, help="The server's public URL, such as https://bot.example.org.")
@click.option("--name", default="Ballet bot", show_default=True, help="The app's name, editable on GitHub.")
@click.option("--org", "organization", help="The organization that owns the app. Defaults to your account.")
@click.option(
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="ballet-app",
    show_default=True,
    help="A new directory for the app's credentials.",
)
@click.option("--browser/--no-browser", default=True, help="Open the page in a browser.")
def register(url: str, name: str, organization: str | None, output_directory: Path, browser: bool) -> None:
    """Create the app on GitHub from a manifest, and save its credentials."""
    console = Output()

    def open_page(page_url: str) -> None:
        console.print_message(f"Open {page_url} and press the button.")
        if browser:
            click.launch(page_url)

    installation_url = manifest.register_app(
        Host.from_environment(), name, url, organization, output_directory, open_page
    )
    console.print_message(f"The credentials are in {output_directory}. Start the server with:\n")
    console.print_message(f"  set -a; . {output_directory / manifest.ENV_FILE}; set +a")
    console.print_message(
        f'  BALLET_APP_PRIVATE_KEY="$(cat {output_directory / manifest.KEY_FILE})" ballet app serve\n'
    )
    console.print_message(
        f"Then install the app at {installation_url}, and set `github.bot: app` in ballet.yml."
    )
