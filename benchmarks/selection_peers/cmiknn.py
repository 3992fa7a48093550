"""tigramite's CMIknn on the columns x, y, z..., with the same number of neighbors as Ballet."""

import json
import sys
import time

import numpy as np
from tigramite.independence_tests.cmiknn import CMIknn

columns = np.load(sys.argv[1]).T.copy()
variable_ids = np.minimum(np.arange(len(columns)), 2)
estimator = CMIknn(knn=3)
estimator.get_dependence_measure(columns[:, :200].copy(), variable_ids)  # Triggers JIT compilation.
timings = []
for _ in range(int(sys.argv[2])):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    nats = estimator.get_dependence_measure(columns, variable_ids)
    timings.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
print(json.dumps({"nats": float(nats), "seconds": min(timings)[0], "cpu": min(timings)[1]}))
