"""Measures `engineer-features --scheduler`: the speed of two workers, and the bytes through the command."""

import argparse
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pyarrow.parquet as pq

from ballet.batch.batching import BatchInput
from ballet.batch.cluster import connect_to_scheduler
from ballet.batch.fitting import get_read_options
from ballet.batch.job import BatchJob
from ballet.config.data import ReadOptions
from ballet.pipeline import FeaturePipeline
from benchmarks.processes import commit_contributions
from benchmarks.scaling import IMPORTS, ROWS_PER_FILE, create_houses, create_project, run_ballet
from tests.batch.cluster import start_cluster

SPEED_TARGET = 1.7
CPU_BOUND_FEATURE = f"""{IMPORTS}import math

def sum_series(size):
    return size.map(lambda value: sum(math.sin(value / term) for term in range(1, 200)))

feature = Feature("size", sum_series)
"""


class CountingProxy:
    """Forwards loopback connections to `address`, and counts the bytes in both directions."""

    def __init__(self, address: str) -> None:
        self.byte_count, self._lock, self._port = 0, threading.Lock(), urlsplit(address).port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self) -> None:
        while True:
            ends = self._server.accept()[0], socket.create_connection(("127.0.0.1", self._port))
            for pair in (ends, ends[::-1]):
                threading.Thread(target=self._forward_bytes, args=pair, daemon=True).start()

    def _forward_bytes(self, source: socket.socket, destination: socket.socket) -> None:
        with suppress(OSError):
            while block := source.recv(1 << 20):
                with self._lock:
                    self.byte_count += len(block)
                destination.sendall(block)
            destination.shutdown(socket.SHUT_WR)


def write_parts(directory: Path, row_count: int) -> Path:
    directory.mkdir()
    for start in range(0, row_count, ROWS_PER_FILE):
        rows = create_houses(min(ROWS_PER_FILE, row_count - start), seed=start + 1).drop_columns("price")
        pq.write_table(rows, directory / f"part.{start}.parquet", row_group_size=1 << 17)
    return directory


def count_bytes(pipeline_path: Path, source: Path, address: str) -> int:
    """Return the bytes that the job reads, writes, sends and receives in the command's process."""
    pipeline, proxy = FeaturePipeline.load(pipeline_path), CountingProxy(address)
    job = BatchJob(BatchInput(pipeline, source, get_read_options(pipeline, ReadOptions())))
    with connect_to_scheduler(proxy.address) as client:
        before = psutil.Process().io_counters()
        job.write_output(source.with_name("features"), client)
        after = psutil.Process().io_counters()
    return proxy.byte_count + after.read_chars - before.read_chars + after.write_chars - before.write_chars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="the fraction of the full number of rows")
    parser.add_argument("--shared", help="not needed here")
    row_count = int(2_000_000 * parser.parse_args().size)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        project = create_project(directory / "project", 10_000)
        run_ballet(project, "fit", plain_path := directory / "plain.pipeline")
        commit_contributions(project, {"user_b/feature_series.py": CPU_BOUND_FEATURE})
        run_ballet(project, "fit", slow_path := directory / "slow.pipeline")
        counts = (row_count // 10, row_count, row_count * 5)
        sources = {count: write_parts(directory / f"rows-{count}", count) for count in counts}
        seconds = []
        for worker_count in (1, 2):
            (cluster_directory := directory / f"cluster-{worker_count}").mkdir()
            with start_cluster(cluster_directory, worker_count) as (address, _):
                with connect_to_scheduler(address) as client:
                    client.wait_for_workers(worker_count)
                count_bytes(plain_path, sources[counts[0]], address)  # Imports the libraries on the workers.
                start = time.perf_counter()
                flags = ["--pipeline", slow_path, "--scheduler", address]
                run_ballet(project, "engineer-features", sources[row_count], directory / "features", *flags)
                seconds.append(time.perf_counter() - start)
                for count, source in sources.items() if worker_count == 2 else ():
                    input_bytes = sum(file.stat().st_size for file in source.iterdir())
                    byte_count = count_bytes(plain_path, source, address)
                    print(
                        f"{count:>11,} rows, {input_bytes / 1e6:.1f} MB: {byte_count / 1e6:.2f} MB via the command"
                    )
        print(
            f"{row_count:,} rows, CPU-bound: one worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s: "
            f"{seconds[0] / seconds[1]:.2f}x; target {SPEED_TARGET}x"
        )


if __name__ == "__main__":
    main()
