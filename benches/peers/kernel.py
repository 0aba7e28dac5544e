"""Times Gaussian kernel summaries in NumPy and scikit-learn, for the `kernel` benchmark.

Usage: kernel.py FOLDER RUNS, where FOLDER holds inputs.f32, targets.f32 and summary.json.
Each peer is first tuned over block sizes and ways of threading, then timed at its best setting.
Prints JSON, and fails if a peer's S or G0 differs from the saved summary's.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import sklearn
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

BLOCK_ROWS = [512, 1024, 2048, 4096, 16384]


def numpy_features(landmarks, beta):
    """One product gives the exponent, and the rest is done in place."""
    squares = (landmarks**2).sum(1, keepdims=True)
    right = np.hstack([2 * beta * landmarks, np.full_like(squares, -beta), -beta * squares]).T

    def features(inputs):
        left = np.ones((len(inputs), len(right)), np.float32)
        left[:, :-2] = inputs
        left[:, -2] = np.einsum("ij,ij->i", inputs, inputs)
        exponent = left @ right
        return np.exp(exponent, out=exponent)

    return features


def sklearn_features(landmarks, beta):
    def features(inputs):
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return rbf_kernel(inputs, landmarks, gamma=beta)

    return features


def summarize(features, inputs, targets, block_rows, workers):
    """S and G0, with blocks dealt to `workers` threads. NumPy runs `a.T @ a` as BLAS's syrk."""
    count = features(inputs[:1]).shape[1]

    def work(worker):
        gram, cross = np.zeros((count, count)), np.zeros((targets.shape[1], count))
        for start in range(worker * block_rows, len(inputs), workers * block_rows):
            block = features(inputs[start : start + block_rows])
            gram += block.T @ block
            cross += targets[start : start + block_rows].T @ block
        return gram, cross

    with ThreadPoolExecutor(workers) as pool:
        return [sum(parts) for parts in zip(*pool.map(work, range(workers)))]


def main():
    folder, runs = Path(sys.argv[1]), int(sys.argv[2])
    threads = int(os.environ.get("RAYON_NUM_THREADS", 0)) or os.cpu_count()
    summary = json.loads((folder / "summary.json").read_text())["content"]
    inputs, targets = (
        np.fromfile(folder / name, np.float32).reshape(summary["targets"]["rows"], -1)
        for name in ["inputs.f32", "targets.f32"]
    )
    landmarks = np.array(summary["landmarks"]["points"], np.float32)
    beta = summary["kernel"]["Gaussian"]["beta"]

    def seconds(features, block_rows, workers):
        with threadpool_limits(threads // workers):
            start = time.perf_counter()
            results = summarize(features, inputs, targets, block_rows, workers)
            elapsed = time.perf_counter() - start
        for result, key in zip(results, ["gram", "cross"]):
            np.testing.assert_allclose(result, summary[key], atol=1e-5 * result.max())
        return elapsed

    report = []
    for name, make in [("NumPy", numpy_features), ("scikit-learn", sklearn_features)]:
        features = make(landmarks, beta)
        settings = [(rows, workers) for rows in BLOCK_ROWS for workers in {1, threads}]
        seconds(features, *settings[0])
        best = min(settings, key=lambda setting: seconds(features, *setting))
        report.append(
            {
                "name": f"{name} (blocks of {best[0]}, {best[1]} x {threads // best[1]} threads)",
                "seconds": [seconds(features, *best) for _ in range(runs)],
            }
        )
    print(json.dumps(report))


if __name__ == "__main__":
    main()
