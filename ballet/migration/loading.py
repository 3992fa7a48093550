"""Loading of version 1 pipelines."""

import pickle
import struct
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from shlex import quote
from typing import Any

from ballet.errors import BalletError
from ballet.migration.unpickler import BytecodeError, Version1Unpickler

bytecode_loader: ContextVar[Callable[[str, bytes], Any] | None] = ContextVar("bytecode_loader", default=None)
"""During a migration, the function of the Python release and the payload that loads a pickle with bytecode."""


def load_version_1(header: dict[str, Any], payload: bytes, path: Path | None) -> Any:
    """Load a pipeline, feature or stage in format 1.

    Parameters
    ----------
    header : dict
        The file's first line, parsed.
    payload : bytes
        The pickle that follows it.
    path : Path or None
        The file, for error messages. It is None for the payload of a plain pickle.

    Returns
    -------
    FeaturePipeline, Feature or Stage

    Raises
    ------
    BalletError
        If the file is corrupt, needs a library that is not installed, or holds bytecode.

    Examples
    --------
    >>> load_version_1({"python": "3.11"}, pickle.dumps([1, 2]), None)
    [1, 2]
    """
    subject = path or "This pickle"
    try:
        try:
            return Version1Unpickler(payload).load()
        except BytecodeError:
            if load := bytecode_loader.get():
                return load(str(header.get("python")), payload)
            raise BytecodeError(
                f"{subject} is in format 1 and holds contributed code as bytecode, which Ballet does not run. "
                f"In its project, run: ballet migrate-pipeline {quote(str(path or 'OLD'))} NEW"
            ) from None
    except ImportError as error:
        raise BalletError(f"{subject} needs a module that is not installed: {error}.") from error
    except (pickle.UnpicklingError, EOFError, struct.error) as error:
        raise BalletError(f"{subject} is corrupt or truncated. Fit and save the pipeline again.") from error
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise BalletError(
            f"{subject} is corrupt, or holds an object that the installed libraries cannot load: {error!r}."
        ) from error
