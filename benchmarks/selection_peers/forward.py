"""Forward selection: accept a proposal if it increases a default LightGBM's 3-fold R² by over `MIN_GAIN`."""

import json
import sys
import time

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.model_selection import KFold, cross_val_score

MIN_GAIN = 0.0005

stream = dict(np.load(sys.argv[1]))
target = stream.pop("target")
folds = KFold(3, shuffle=True, random_state=0)

wall_start, cpu_start = time.perf_counter(), time.process_time()
selected_names, best_score = [], 0.0
for name in stream:
    matrix = np.hstack([stream[key] for key in (*selected_names, name)])
    model = LGBMRegressor(random_state=0, verbose=-1, n_jobs=int(sys.argv[2]))
    score = cross_val_score(model, matrix, target, cv=folds).mean()
    if score > best_score + MIN_GAIN:
        selected_names, best_score = [*selected_names, name], score
print(
    json.dumps(
        {
            "selected_names": selected_names,
            "seconds": time.perf_counter() - wall_start,
            "cpu": time.process_time() - cpu_start,
        }
    )
)
