"""The thesis's 301 proposals for the Ames housing table, accepted and pruned in turn.

python -m benchmarks.ames [--shared ../shared] [--orders 10] [--peers]

Every fifth row is held out and never used for selection. --peers times the original order against both peers.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ballet.data.arrays import FeatureMatrix
from ballet.selection.leaks.inputs import FeatureInputs
from benchmarks.peers import get_original_ballet_python, get_peer_python, run_script
from benchmarks.streams import PEER_SCRIPTS, StreamResult, select_from_stream, time_call
from tests.selection.synthetic import create_random_task


class AmesBenchmark:
    def __init__(self, directory: Path) -> None:
        table = pd.read_csv(directory / "AmesHousing.tsv", sep="\t")
        self.price = table.pop("SalePrice").to_numpy(float)
        input_names = pd.read_csv(directory / "proposals.csv", index_col="key")["inputs"].str.split("|")
        arrays = np.load(directory / "proposals.npz")
        self.proposals = {key: arrays[key] for key in input_names.index}
        self.train_mask = np.arange(len(self.price)) % 5 != 4
        self.train_matrices = {key: matrix[self.train_mask] for key, matrix in self.proposals.items()}
        train_table = table[self.train_mask]
        self.inputs = {key: FeatureInputs(train_table, names) for key, names in input_names.items()}
        self.results: list[StreamResult] = []

    def select_features(self, order: list[str]) -> list[str]:
        task = create_random_task(self.price[self.train_mask], "regression")
        proposals = (FeatureMatrix(key, self.train_matrices[key]) for key in order)
        self.results.append(select_from_stream(task, proposals, inputs=self.inputs))
        return self.results[-1].selected_names

    def compute_scores(self, selected_names: list[str]) -> list[float]:
        """Return the count of `selected_names`, and the held-out R² of ridge and of boosting on them."""
        matrix = np.hstack([self.proposals[key] for key in selected_names])
        ridge = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-2, 4, 13)))
        scores = [
            model.fit(matrix[self.train_mask], self.price[self.train_mask]).score(
                matrix[~self.train_mask], self.price[~self.train_mask]
            )
            for model in (ridge, HistGradientBoostingRegressor(random_state=0))
        ]
        return [len(selected_names), *scores]


def compare_with_peers(benchmark: AmesBenchmark) -> None:
    original_python, lightgbm_python = (
        get_original_ballet_python(),
        get_peer_python("lightgbm", ["lightgbm", "scikit-learn"]),
    )
    selected_names, seconds, cpu_seconds = time_call(
        lambda: benchmark.select_features(list(benchmark.proposals))
    )
    _print_scores(
        "Ballet", benchmark.compute_scores(selected_names), f"{seconds:6.2f} s ({cpu_seconds:.2f} CPU)"
    )
    with tempfile.TemporaryDirectory() as directory:
        stream_path = Path(directory) / "stream.npz"
        np.savez(stream_path, target=benchmark.price[benchmark.train_mask], **benchmark.train_matrices)
        thread_count = os.environ.get("OMP_NUM_THREADS", -1)
        for name, interpreter, script in [
            ("Ballet 0.19.5", original_python, "original"),
            ("LightGBM", lightgbm_python, "forward"),
        ]:
            peer = run_script(interpreter, PEER_SCRIPTS / f"{script}.py", stream_path, thread_count)
            timing = f"{peer['seconds']:6.2f} s ({peer['cpu']:.2f} CPU)"
            ratios = f"{peer['seconds'] / seconds:.1f}x ({peer['cpu'] / cpu_seconds:.1f}x CPU; target 10x)"
            _print_scores(name, benchmark.compute_scores(peer["selected_names"]), f"{timing}   {ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--orders", type=int, default=10)
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    benchmark = AmesBenchmark(options.shared / "data" / "ames")
    _print_scores("Target", [30, 0.9, 0.938], "(at most, at least, at least)")
    if options.peers:
        compare_with_peers(benchmark)
        return
    keys = list(benchmark.proposals)
    _print_scores("Original order", benchmark.compute_scores(benchmark.select_features(keys)))
    orders = [np.random.default_rng(seed).permutation(keys).tolist() for seed in range(options.orders)]
    shuffled_scores = np.array(
        [benchmark.compute_scores(benchmark.select_features(order)) for order in orders]
    )
    for name, aggregate in [("mean", np.mean), ("min", np.min), ("max", np.max)]:
        _print_scores(f"{options.orders} orders, {name}", aggregate(shuffled_scores, axis=0).tolist())
    review_names = [name for result in benchmark.results for name in result.review_names]
    accepted_count = sum(result.accepted_count for result in benchmark.results)
    print(
        f"Need review: {len(review_names)} of {accepted_count} accepted (target: at most 2%)",
        *sorted(set(review_names)),
    )


def _print_scores(name: str, scores: list[float], note: str = "") -> None:
    print(
        f"{name:18} selected {scores[0]:4.1f}   ridge {scores[1]:.4f}   boosting {scores[2]:.4f}   {note}",
        flush=True,
    )


if __name__ == "__main__":
    main()
