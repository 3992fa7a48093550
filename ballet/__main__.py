"""The entry point of the `ballet` command."""

import atexit
import gc

from ballet.cli import main
from ballet.workers.machine_failures import override_exit_status


def run() -> None:
    # Imports dominate short commands, so stop the garbage collector from rescanning the imported objects.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    override_exit_status(2)  # Applies if a native library ends the process.
    try:
        main(prog_name="ballet")
    except SystemExit as error:
        override_exit_status(error.code if isinstance(error.code, int) else int(error.code is not None))
        raise


if __name__ == "__main__":
    run()
