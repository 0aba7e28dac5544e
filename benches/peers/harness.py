"""The command lines, clock and output that the peers share."""

import argparse
import ctypes
import json
import platform
import statistics
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

COLUMNS = 64
MODELS = ["logistic", "mlp", "cnn", "transformer"]
# The names in the JSON of `cargo run --bin curvature`, and in words.
TASKS = {
    "gradient_ms": "gradient",
    "product_ms": "product",
    "further_product_ms": "further product",
    "columns_ms": f"{COLUMNS} columns",
}


@dataclass(frozen=True)
class Time:
    """The milliseconds of one way to do a task, and those of compiling it beforehand."""

    way: str
    ms: float
    compile_ms: float | None = None

    def __str__(self) -> str:
        compiling = "" if self.compile_ms is None else f" (compiled in {self.compile_ms:.0f})"
        return f"{self.way} {self.ms:.1f}{compiling}"


def fastest(times: Iterable[Time]) -> Time:
    return min(times, key=lambda it: it.ms)


def natural(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must not be negative")
    return int(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be positive and finite")
    return float(text)


def names(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return text.split(",")

    return parse


def command_line(description: str | None) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=description, formatter_class=layout)


def add_curvature_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=names(MODELS), default=MODELS, help=",".join(MODELS))
    parser.add_argument("--repeats", type=count, default=7, help="timed runs; the median counts")


def add_burgers_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=positive, default=60.0, help="the wall time of a run")
    parser.add_argument("--seed", type=natural, default=0, help="decides the initial weights")


def peer_command_line(description: str | None) -> argparse.ArgumentParser:
    parser = command_line(description)
    add_curvature_options(parser)
    parser.add_argument("--ours", type=Path, metavar="FILE", help="our times, for the ratio")
    parser.add_argument("--json", type=Path, metavar="OUT", help="also write the best times here")
    return parser


def keep_freed_memory() -> None:
    """Has glibc reuse large buffers, which it would otherwise map and fault in on every call."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in (trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """The median of `repeats` runs, after one that warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    """In Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rows(text: str) -> list[dict[str, str]]:
    """The rows of the one Markdown table in `text`, by the names in its header."""
    lines = (line.strip().strip("|") for line in text.splitlines() if line.startswith("|"))
    header, _, *body = ([cell.strip() for cell in line.split("|")] for line in lines)
    return [dict(zip(header, cells, strict=True)) for cells in body]


def read_ours(path: Path) -> dict[str, dict[str, float]]:
    """Our milliseconds by model and task."""
    return {case.pop("name"): case for case in json.loads(path.read_text())["cases"]}


def read_peer(path: Path) -> tuple[str, dict[str, dict[str, Time]]]:
    """What `report` wrote: the peer's name, and its best times by model and task."""
    saved = json.loads(path.read_text())
    return saved["peer"], {
        model: {task: Time(**best) for task, best in case.items()}
        for model, case in saved["cases"].items()
    }


def report(
    peer: str, measure: Callable[[str], dict[str, list[Time]]], arguments: argparse.Namespace
) -> None:
    """Prints a line for each model. `measure` times every way to every task on one."""
    ours = read_ours(arguments.ours) if arguments.ours else {}
    print(f"{peer}, ms for {COLUMNS} columns")
    cases = {}
    for model in arguments.model:
        times = measure(model)
        best = {task: fastest(times[task]) for task in TASKS}
        row = ", ".join(map(str, times["columns_ms"]))
        if model in ours:
            columns = ours[model]["columns_ms"]
            row += f"; burn-curvature {columns:.1f}, {best['columns_ms'].ms / columns:.1f}x"
        others = (f"{TASKS[task]} by {best[task]}" for task in TASKS if task != "columns_ms")
        print(f"{model}: {row}\n    {', '.join(others)}", flush=True)
        cases[model] = {task: vars(it) for task, it in best.items()}
    if arguments.json:
        arguments.json.write_text(json.dumps({"peer": peer, "cases": cases}))
