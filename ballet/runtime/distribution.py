"""Requirements that install this exact version of Ballet. It is on no package index, so its name is not enough."""

import hashlib
import re
import shlex
from importlib import import_module, metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipInfo

lazy from packaging.version import Version
lazy from wheel.wheelfile import WheelFile

from ballet.runtime.temporary import create_temporary_directory
from ballet.runtime.version import __version__

NAME = "ballet-features"
# In a checkout the subpackages are siblings of `ballet/`; in an installation they are inside it.
_PACKAGES = ("ballet", "ballet.ci", "ballet.github_app", "ballet.template")


def _find_distribution() -> metadata.Distribution:
    """Return Ballet's metadata, skipping an editable install's egg-info, which has no METADATA."""
    return next(
        candidate for candidate in metadata.distributions(name=NAME) if candidate.read_text("METADATA")
    )


def get_install_command(extra: str) -> str:
    """Return the pip command that installs the dependencies of `extra`."""
    requirements = (line.partition(";") for line in _find_distribution().requires or ())
    return shlex.join(
        ["pip", "install", *(name.strip() for name, _, marker in requirements if f'"{extra}"' in marker)]
    )


def parse_pins(lock: str) -> dict[str, str]:
    """Return the version of each `name==version` line in `lock`, by name."""
    return dict(re.findall(r"^([\w.-]+)==([\w.!+-]+)", lock, re.MULTILINE))


def get_installed_pins(lock: str) -> list[str]:
    """Return the pins in `lock`, raised to the installed versions, so that CI and this machine give equal verdicts.

    An older installed version is ignored: it may be below the lower bound of one of the framework's extras.
    """
    pins = []
    for name, pinned_version in parse_pins(lock).items():
        installed_version = next(
            (candidate.version for candidate in metadata.distributions(name=name)), pinned_version
        )
        pins.append(f"{name}=={max(Version(pinned_version), Version(installed_version)).public}")
    return pins


def create_requirement() -> tuple[str, dict[str, bytes]]:
    """Return a line for requirements.txt, and the files, by path, that the project must commit for it.

    It is a vendored wheel even if Ballet came from a git URL, which others may be unable to read.
    """
    filename, content = _build_wheel()
    return f"./vendor/{filename}", {f"vendor/{filename}": content}


def _read_package_files() -> dict[str, bytes]:
    files = {}
    for package in _PACKAGES:
        directory = Path(import_module(package).__path__[0])
        for path in directory.rglob("*"):
            relative_path = path.relative_to(directory)
            if path.is_file() and "__pycache__" not in relative_path.parts:
                files[f"{package.replace('.', '/')}/{relative_path.as_posix()}"] = path.read_bytes()
    return dict(sorted(files.items()))


def _build_wheel() -> tuple[str, bytes]:
    """Return the file name and content of a reproducible wheel of the installed files, versioned by their hash."""
    files = _read_package_files()
    distribution = _find_distribution()
    metadata_keys = ("Summary", "License-Expression", "Requires-Python", "Provides-Extra", "Requires-Dist")
    metadata_text = "".join(
        f"{key}: {value}\n" for key in metadata_keys for value in distribution.metadata.get_all(key, [])
    )
    fingerprint = hashlib.sha256(repr((metadata_text, list(files))).encode() + b"".join(files.values()))
    version = f"{__version__}+h{fingerprint.hexdigest()[:10]}"
    stem = f"{NAME.replace('-', '_')}-{version}"
    dist_info_files = {
        "METADATA": f"Metadata-Version: 2.4\nName: {NAME}\nVersion: {version}\n{metadata_text}",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: ballet\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": distribution.read_text("entry_points.txt") or "",
        "licenses/LICENSE": distribution.read_text("licenses/LICENSE") or "",
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in dist_info_files.items()}
    with create_temporary_directory() as temporary_directory:
        path = Path(temporary_directory, f"{stem}-py3-none-any.whl")

        class ReproducibleWheelFile(WheelFile):
            """Gives every entry the same timestamp and mode."""

            def writestr(
                self, name: str | ZipInfo, data: bytes | str, compress_type: int | None = None
            ) -> None:
                entry = ZipInfo(name) if isinstance(name, str) else name
                entry.external_attr = 0o100644 << 16
                super().writestr(entry, data, ZIP_DEFLATED)

        with ReproducibleWheelFile(path, "w") as wheel:
            for name, content in files.items():
                wheel.writestr(name, content)
        return path.name, path.read_bytes()
