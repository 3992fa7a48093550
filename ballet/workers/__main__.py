"""Starts the worker host. The argument is a JSON object with the parameters of `serve_tasks`."""

import gc
import json
import sys

lazy from ballet.workers.host import serve_tasks

if __name__ == "__main__":
    gc.disable()  # Importing scikit-learn creates no garbage, and collections during it slow every command.
    serve_tasks(**json.loads(sys.argv[1]))
