"""Times scikit-learn's solvers on the objective of `compare`, to a relative gap of 1e-6.

    python benches/peers/scikit_learn.py FILE... --l2 1e-3,1e-5

Each solver gets f32 and f64 data, the better of one thread and all, and, off the clock, the fewest
iterations that reach the gap.
"""

import argparse
import statistics
import time
import warnings

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from harness import keep_freed_memory

SOLVERS = "newton-cholesky,lbfgs,newton-cg,liblinear,sag,saga"
GAP = 1e-6
MOST_ITERATIONS = 3000


def load(path):
    features, labels = load_svmlight_file(path)
    features = StandardScaler().fit_transform(features.toarray())
    features = np.hstack([features, np.ones((len(labels), 1))])
    return features, np.where(labels == labels.max(), 1.0, -1.0)


def fit(features, labels, l2, solver, iterations):
    """The weights and the seconds that they took."""
    model = LogisticRegression(
        C=1 / (l2 * len(labels)), fit_intercept=False, solver=solver, tol=1e-14,
        max_iter=iterations, random_state=0,
    )
    start = time.perf_counter()
    model.fit(features, labels)
    return model.coef_[0].astype(np.float64), time.perf_counter() - start


def fewest_iterations(attempt, patience):
    """Doubles, then bisects. None once a run that falls short has taken `patience` seconds."""
    low, high = 0, 1
    while True:
        reached, seconds = attempt(high)
        if reached:
            break
        if seconds > patience or high >= MOST_ITERATIONS:
            return None
        low, high = high, min(2 * high, MOST_ITERATIONS)
    while high - low > max(1, high // 30):
        middle = (low + high) // 2
        low, high = (low, middle) if attempt(middle)[0] else (middle, high)
    return high


def race(features, labels, l2, solvers):
    """Yields the solver, dtype, iterations and seconds of each run that is not hopelessly slow."""

    def objective(weights):
        return np.logaddexp(0, -labels * (features @ weights)).mean() + l2 / 2 * weights @ weights

    optimum = objective(fit(features, labels, l2, "newton-cholesky", 30)[0])
    target, best = optimum + GAP * (np.log(2) - optimum), 5.0
    for solver in solvers:
        for data in (features.astype(np.float32), features):

            def attempt(iterations):
                weights, seconds = fit(data, labels, l2, solver, iterations)
                return objective(weights) <= target, seconds

            if iterations := fewest_iterations(attempt, best):
                medians = []
                for threads in (None, 1):
                    with threadpool_limits(threads):
                        runs = [fit(data, labels, l2, solver, iterations)[1] for _ in range(5)]
                    medians.append(statistics.median(runs))
                best = min(best, *medians)
                yield solver, data.dtype, iterations, min(medians)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--l2", default="1e-3")
    parser.add_argument("--solver", default=SOLVERS)
    arguments = parser.parse_args()
    keep_freed_memory()
    warnings.simplefilter("ignore")  # Every run is cut short on purpose.

    print("| file | λ | solver | dtype | iterations | ms to 1e-6 |\n|---|---|---|---|---|---|")
    for path in arguments.files:
        features, labels = load(path)
        for l2 in map(float, arguments.l2.split(",")):
            runs = race(features, labels, l2, arguments.solver.split(","))
            for solver, dtype, iterations, seconds in sorted(runs, key=lambda run: run[-1]):
                cells = path, l2, solver, dtype, iterations, f"{1e3 * seconds:.1f}"
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
