"""The original Ballet's accepter and pruner over a stream of proposals. Runs in its environment, on Python 3.8."""

import json
import sys
import time

import numpy as np
import pandas as pd

from ballet import Feature
from ballet.validation.feature_acceptance.validator import GFSSFAccepter
from ballet.validation.feature_pruning.validator import GFSSFPruner

stream = dict(np.load(sys.argv[1]))
target = stream.pop("target")
frames = [pd.DataFrame(matrix).add_prefix(f"{name}_") for name, matrix in stream.items()]
features = [Feature(list(frame.columns), None, name=name) for name, frame in zip(stream, frames)]  # noqa: B905
table = pd.concat(frames, axis=1).copy()
data = (table, pd.Series(target), table, target)

wall_start, cpu_start = time.perf_counter(), time.process_time()
accepted = []
for feature in features:
    if GFSSFAccepter(*data, accepted, feature).judge():
        redundant = GFSSFPruner(*data, accepted, feature).prune()
        accepted = [existing for existing in accepted if existing not in redundant] + [feature]
timing = {"seconds": time.perf_counter() - wall_start, "cpu": time.process_time() - cpu_start}
print(json.dumps({"selected_names": [feature.name for feature in accepted], **timing}))
