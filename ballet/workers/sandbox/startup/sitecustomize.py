"""Runs at the start of each Python process that a sandboxed worker starts, such as a worker of joblib."""

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

lazy from ballet.workers.sandbox.semaphores import relocate_semaphores

if __name__ == "sitecustomize":
    # First run the environment's own sitecustomize module, which this one shadows.
    sys.path.remove(str(Path(__file__).parent))
    this_module = sys.modules.pop(__name__)
    with suppress(ImportError):
        import_module(__name__)
    sys.modules.setdefault(__name__, this_module)
    with suppress(ImportError):  # The process may be another interpreter, without Ballet.
        relocate_semaphores()
