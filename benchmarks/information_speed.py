"""`ballet.information` against tigramite and scikit-learn, all with three neighbors, on Gaussian columns.

python -m benchmarks.information_speed [--repeats 3]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_selection import mutual_info_regression

from ballet.information import conditional_mutual_information, mutual_information
from benchmarks.peers import get_peer_python, run_script
from benchmarks.streams import PEER_SCRIPTS, time_call

CORRELATION = 0.6
TRUE_NATS = -np.log(1 - CORRELATION**2) / 2


def generate_gaussians(row_count: int, condition_count: int) -> np.ndarray:
    """Return columns x, y and `condition_count` columns z; x and y have partial correlation `CORRELATION`."""
    columns = np.random.default_rng(row_count).standard_normal((row_count, 2 + condition_count))
    columns[:, 1] = CORRELATION * columns[:, 0] + np.sqrt(1 - CORRELATION**2) * columns[:, 1]
    columns[:, :2] += 0.5 * columns[:, 2:].sum(axis=1, keepdims=True)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeat_count = parser.parse_args().repeats
    interpreter = get_peer_python("tigramite", ["tigramite", "scikit-learn", "numba"])
    print(f"Targets: at least 2x the peer, and within 0.03 nats of {TRUE_NATS:.3f}.")
    for row_count in (20_000, 100_000):
        x, y = generate_gaussians(row_count, 0).T
        nats, *timing = time_call(
            partial(mutual_info_regression, x[:, None], y, random_state=0), repeat_count
        )
        ballet_result = time_call(partial(mutual_information, x, y), repeat_count)
        _print_comparison(f"I(x; y), {row_count:,} rows", ballet_result, "scikit-learn", (nats[0], *timing))
        for condition_count in (1, 2, 3):
            columns = generate_gaussians(row_count, condition_count)
            with tempfile.TemporaryDirectory() as directory:
                np.save(Path(directory) / "columns.npy", columns)
                peer_output = run_script(
                    interpreter, PEER_SCRIPTS / "cmiknn.py", Path(directory) / "columns.npy", repeat_count
                )
            ballet_result = time_call(
                partial(conditional_mutual_information, *columns.T[:2], columns[:, 2:]), repeat_count
            )
            peer_result = (peer_output["nats"], peer_output["seconds"], peer_output["cpu"])
            _print_comparison(
                f"I(x; y | {condition_count} z), {row_count:,} rows", ballet_result, "tigramite", peer_result
            )


def _print_comparison(
    name: str, ballet_result: tuple[float, ...], peer_name: str, peer_result: tuple[float, ...]
) -> None:
    print(
        f"{name:28} {ballet_result[0]:.3f} nats in {ballet_result[1]:.3f} s   "
        f"{peer_name:12} {peer_result[0]:.3f} nats in {peer_result[1]:.3f} s   "
        f"{peer_result[1] / ballet_result[1]:.1f}x ({peer_result[2] / ballet_result[2]:.1f}x CPU)",
        flush=True,
    )


if __name__ == "__main__":
    main()
