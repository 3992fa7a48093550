"""Transfers extracted values between jobs as one encrypted file.

Anyone with read access to a repository can download its artifacts, so the file is encrypted. The key is a
digest of the dataset: only those who have the data can derive it, and no job needs a secret.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ballet.data.dataset import Dataset
from ballet.errors import BalletError
from ballet.runtime.temporary import create_temporary_directory
from ballet.workers.result import Extraction, load_extraction, save_extraction

_MANIFEST_FILE = "parts.json"


def encrypt_artifact(extractions: Mapping[str, Extraction], dataset: Dataset, file: Path) -> str:
    """Write `extractions` to `file`, encrypted with a key derived from `dataset`, and return its
    digest.

    The digest is passed on as a job output, which no other job can overwrite.
    """
    with create_temporary_directory() as temporary_path:
        directory = Path(temporary_path, "parts")
        for index, extraction in enumerate(extractions.values()):
            save_extraction(directory / str(index), extraction)
        (directory / _MANIFEST_FILE).write_text(json.dumps(list(extractions)), encoding="utf-8")
        ciphertext = _create_secret_box(dataset).encrypt(
            Path(shutil.make_archive(str(directory), "zip", directory)).read_bytes()
        )
    file.write_bytes(ciphertext)
    return hashlib.sha256(ciphertext).hexdigest()


def decrypt_artifact(file: Path, digest: str, dataset: Dataset, directory: Path) -> dict[str, Extraction]:
    """Verify `file` against `digest`, and unpack it into the new `directory`.

    Large arrays are memory-mapped, so `directory` must exist for as long as they are in use.
    """
    if not file.is_file():
        raise BalletError(f"The job that extracts {file.name} produced no artifact.")
    ciphertext = file.read_bytes()
    if hashlib.sha256(ciphertext).hexdigest() != digest:
        raise BalletError(f"{file.name} does not match its job's digest; it was overwritten.")
    directory.mkdir()
    archive = directory / "parts.zip"
    try:
        archive.write_bytes(_create_secret_box(dataset).decrypt(ciphertext))
        shutil.unpack_archive(archive, directory)
        names = [str(name) for name in json.loads((directory / _MANIFEST_FILE).read_bytes())]
    except CryptoError as error:
        raise BalletError(
            f"{file.name} was created from different data than this job loaded. "
            "load_data.py must return the same rows on every call."
        ) from error
    except (BadZipFile, OSError, ValueError, TypeError) as error:
        raise BalletError(f"{file.name} does not contain extracted values.") from error
    row_count = len(dataset.table)
    return {name: load_extraction(directory / str(index), row_count) for index, name in enumerate(names)}


def _create_secret_box(dataset: Dataset) -> SecretBox:
    key = hashlib.blake2b(digest_size=SecretBox.KEY_SIZE, person=b"ballet-parcel")
    for table in (dataset.full_table, dataset.target, *dataset.context.tables.values()):
        for _, column in table.items():
            hashable = column.map(repr) if column.dtype == object else column
            key.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return SecretBox(key.digest())
