"""Checks that an optional dependency group is installed."""

from importlib.util import find_spec

from ballet.errors import BalletError
lazy from ballet.runtime.distribution import get_install_command

EXTRA_MODULES = {
    "eda": ("matplotlib", "nbformat"),
    "learn": ("torch",),
    "app": ("starlette", "uvicorn"),
    "site": ("jinja2", "pygments"),
    "notebook": ("ipykernel", "ruff"),
    "dask": ("dask", "distributed"),
    "delta": ("deltalake",),
    "s3": ("s3fs",),
}


def require_extra(extra: str) -> None:
    """Raise `BalletError`, with the install command, unless the modules of `extra` are installed."""
    missing_modules = [module for module in EXTRA_MODULES[extra] if find_spec(module) is None]
    if missing_modules:
        raise BalletError(
            f"This needs Ballet's {extra!r} extra ({', '.join(missing_modules)} not installed). "
            f"Install it with: {get_install_command(extra)}"
        )
