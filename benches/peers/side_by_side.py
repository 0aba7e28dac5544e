"""Times our binaries and their peers in one run, and prints Markdown tables.

    python benches/peers/side_by_side.py FOLDER --table FILE... [--part curvature,logistic,burgers]

FOLDER holds the built `curvature`, `compare` and `pinn`, the last also in its `examples`.
Progress goes to the standard error.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    TASKS,
    add_burgers_options,
    add_curvature_options,
    command_line,
    count,
    fastest,
    names,
    positive,
    read_ours,
    read_peer,
    rows,
    table,
)

PEERS = Path(__file__).parent


def run(*command: object) -> str:
    """Returns what the command prints, and shows it as progress."""
    words = list(map(str, command))
    print("$", *words, file=sys.stderr, flush=True)
    lines = []
    with subprocess.Popen(words, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"error: `{' '.join(words)}` ended with status {process.returncode}")
    return "".join(lines)


def peer(script: str, *options: object) -> str:
    return run(sys.executable, "-X", "utf8", PEERS / script, *options)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{int(value < 100)}f}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}×"


def curvature(binary: str, arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    saved = scratch / "curvature.json"
    models = arguments.model
    options = "--model", ",".join(models), "--repeats", arguments.repeats, "--json", saved

    def our_run() -> dict[str, dict[str, float]]:
        run(binary, *options)
        return read_ours(saved)

    # Ours takes seconds where the peers take minutes, so it runs before, between and after them.
    runs = [our_run()]
    peer("curvature.py", *options)
    torch_name, torch = read_peer(saved)
    runs.append(our_run())
    peer("curvature_jax.py", *options)
    jax_name, jax = read_peer(saved)
    runs.append(our_run())

    def ours(model: str, task: str) -> float:
        return statistics.median(it[model][task] for it in runs)

    yield (
        f"Milliseconds, each peer by the fastest of the ways tried. {torch_name}; {jax_name}. "
        "Our recording and JAX's compiling are off the clock."
    )
    header = ["ours", "PyTorch", "JAX", "Better peer over ours"]
    header += ["PyTorch's way", "JAX's way", "Our recording", "JAX's compiling"]
    for task, title in TASKS.items():
        lines = []
        for model in models:
            our, peers = ours(model, task), (torch[model][task], jax[model][task])
            cells = [figure(our), *(figure(it.ms) for it in peers), times(fastest(peers).ms / our)]
            ways = (f"`{it.way}`" for it in peers)
            preparing = ours(model, "recording_ms"), peers[1].compile_ms
            lines.append([f"`{model}`", *cells, *ways, *map(figure, preparing)])
        yield table([title.capitalize(), *header], lines)


def logistic(binary: str, arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    saved = scratch / "compare.json"
    options = "--optimizer", "nystrom,lbfgs", "--offline", "--json", saved, "--plots", scratch

    def race(*problem: object) -> tuple[str, dict[str, float | None]]:
        run(binary, *problem, *options)
        report = json.loads(saved.read_text("utf-8"))
        if report.get("model") != "logistic":
            sys.exit(f"error: {report['problem']} is not logistic regression on two classes")
        seconds = {it["optimizer"]: it["seconds_to_1e-6"] for it in report["runs"]}
        return report["problem"], {name: it and 1e3 * it for name, it in seconds.items()}

    lines = []
    ratios: dict[str, list[float]] = {"lbfgs": [], "scikit-learn": []}

    def note(problem: str, ms: dict[str, float | None], solver: str = "-") -> None:
        our, leads = ms["nystrom"], []
        for rival, known in ratios.items():
            theirs = ms.get(rival)
            leads.append(theirs / our if our and theirs else None)
            known.extend(filter(None, leads[-1:]))
        figures = (figure(ms.get(it)) for it in ("nystrom", *ratios))
        lines.append([problem, *figures, *map(times, leads), solver])

    for path in arguments.table:
        for l2 in arguments.l2:
            problem, ms = race(path, "--l2", l2)
            runs = rows(peer("scikit_learn.py", path, "--l2", l2))
            best = min(runs, key=lambda it: float(it["ms to 1e-6"]), default=None)
            if best is None:
                note(problem, ms)
            else:
                ms["scikit-learn"] = float(best["ms to 1e-6"])
                note(problem, ms, f"{best['solver']}, {best['dtype']}")
    if arguments.table:
        means = [times(statistics.geometric_mean(it) if it else None) for it in ratios.values()]
        lines.append(["Geometric mean, where both finish", "", "", "", *means, ""])
    for name in arguments.problem:
        for l2 in arguments.l2:
            note(*race("--problem", name, "--l2", l2))

    yield "Milliseconds to a relative gap of 1e-6. A dash is a run that fell short or was not made."
    header = ["Problem", "ours", "Burn's L-BFGS", "scikit-learn"]
    yield table([*header, "L-BFGS over ours", "scikit-learn over ours", "Its solver"], lines)


def burgers(binary: str, arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    example = "--equation", "burgers", "--optimizer", "nystrom", "--plot", scratch / "pinn.svg"
    error = "Relative error of u"
    lines = []
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        options = "--seconds", arguments.seconds, "--seed", seed
        [ours] = rows(run(binary, *example, *options))
        [theirs] = rows(peer("broyden.py", *options))
        cells = [f"{float(it[key]):.1e}" for key in ("Loss", error) for it in (ours, theirs)]
        ratio = f"{float(theirs[error]) / float(ours[error]):.2g}×"
        seconds = f"{ours['Seconds']} / {theirs['Seconds']}"
        lines.append([seed, *cells, ratio, seconds, theirs["Steps"], theirs["Seconds to compile"]])

    yield "Loss and relative L2 error of u. Each side draws its own initial weights from a seed."
    header = ["Seed", "Our loss", "Broyden's loss", "Our error", "Broyden's error"]
    header += ["Its error over ours", "Seconds, ours / its", "Its steps", "Its seconds to compile"]
    yield table(header, lines)


PARTS = {
    "curvature": ("Curvature", "curvature", curvature),
    "logistic": ("Logistic regression", "compare", logistic),
    "burgers": ("Burgers' equation", "pinn", burgers),
}


def penalties(text: str) -> list[float]:
    return [positive(it) for it in text.split(",")]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--part", type=names(PARTS), default=list(PARTS), help=",".join(PARTS))
    add_curvature_options(parser)
    parser.add_argument(
        "--table", type=Path, nargs="+", default=[], metavar="FILE", help="two-class LIBSVM text"
    )
    parser.add_argument(
        "--problem",
        type=lambda text: text.split(","),
        default=[],
        help="logistic problems that `compare` generates; scikit-learn cannot read these",
    )
    parser.add_argument("--l2", type=penalties, default="1e-3,1e-5", help="the penalties")
    add_burgers_options(parser)
    parser.add_argument("--seeds", type=count, default=3, help="how many, from --seed on")
    arguments = parser.parse_args()

    if "logistic" in arguments.part and not (arguments.table or arguments.problem):
        parser.error("the logistic part needs --table or --problem; or leave it out of --part")
    for path in arguments.table:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    folders = os.pathsep.join(str(arguments.folder.resolve() / it) for it in (".", "examples"))
    parts = []
    for title, name, part in (PARTS[it] for it in arguments.part):
        binary = shutil.which(name, path=folders)
        if binary is None:
            parser.error(f"there is no program `{name}` in {arguments.folder} or its `examples`")
        parts.append((title, binary, part))

    with TemporaryDirectory() as scratch:
        for title, binary, part in parts:
            print(f"## {title}", *part(binary, arguments, Path(scratch)), "", sep="\n\n", end="")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
