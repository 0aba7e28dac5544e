"""Times compiled JAX on the models of `cargo run --bin curvature`, in f32 on the CPU.

    python benches/peers/curvature_jax.py [--ours FILE]

FILE is that command's --json output; with it, each model's line ends with the ratio.
Compiling is timed apart. Every way to the columns is checked against single products.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from harness import COLUMNS, Time, milliseconds, peer_command_line, report
from jax_cpu import DEVICES, DIVIDED, WHOLE, compiled, configure, on_each_core, place
from jax_models import Batch, Loss, Weights, case, cnn

Product = Callable[[Weights], Weights]
# Makes the product with the Hessian at these weights.
Hessian = Callable[[Weights, Batch], Product]
# A name, the work, and the milliseconds of compiling it.
Way = tuple[str, Callable[[], Any], float]

CHUNKS = 1, 4


def gradient(loss: Loss, batch: Batch) -> Callable[[Weights], Weights]:
    return jax.grad(lambda weights: loss(weights, batch))


def forward_over_reverse(loss: Loss, weights: Weights, batch: Batch) -> Product:
    return lambda vector: jax.jvp(gradient(loss, batch), (weights,), (vector,))[1]


def linearized(loss: Loss, weights: Weights, batch: Batch) -> Product:
    product: Product = jax.linearize(gradient(loss, batch), weights)[1]
    return product


def reverse_over_reverse(loss: Loss, weights: Weights, batch: Batch) -> Product:
    pull_back = jax.vjp(gradient(loss, batch), weights)[1]
    return lambda vector: pull_back(vector)[0]


def way(name: str, function: Callable[..., Any], *arguments: object) -> Way:
    executable, compile_ms = compiled(function, *arguments)
    return name, partial(executable, *arguments), compile_ms


def select(vectors: Weights, rows: int | slice) -> Weights:
    return [(matrix[rows], bias[rows]) for matrix, bias in vectors]


def flatten(result: object) -> NDArray[np.float32]:
    """A row for each column, from products that are stacked, single, or in a tuple of either."""
    parts = result if isinstance(result, tuple) else (result,)
    by_leaf = zip(*map(jax.tree.leaves, parts), strict=True)
    return np.hstack([np.stack(leaf).reshape(COLUMNS, -1) for leaf in by_leaf])


def unit_vectors(weights: Weights) -> Weights:
    flat, unravel = ravel_pytree(weights)
    indices = np.random.default_rng(0).choice(flat.size, COLUMNS, replace=False)
    units: Weights = jax.vmap(unravel)(jax.nn.one_hot(jnp.asarray(indices), flat.size))
    return units


def all_at_once(name: str, hessian: Hessian, weights: Weights, batch: Batch, units: Weights) -> Way:
    def columns(weights: Weights, batch: Batch, units: Weights) -> Weights:
        return jax.vmap(hessian(weights, batch))(units)

    return way(f"vmap({name})", columns, weights, batch, units)


def mapped(
    name: str, hessian: Hessian, weights: Weights, batch: Batch, units: Weights, chunk: int
) -> Way:
    """Each core loops over its share of the columns, inside the compiled program."""

    def columns(weights: Weights, batch: Batch, units: Weights) -> object:
        return lax.map(hessian(weights, batch), units, batch_size=chunk if chunk > 1 else None)

    function = on_each_core(columns, (WHOLE, WHOLE, DIVIDED), DIVIDED)
    arguments = place(weights, WHOLE), place(batch, WHOLE), place(units, DIVIDED)
    return way(f"lax.map({name}) by {chunk}", function, *arguments)


def apply(product: Product, vector: Weights) -> Weights:
    return product(vector)


def apply_to_each(product: Product, vectors: Weights) -> Weights:
    return jax.vmap(product)(vectors)


def threaded(linearize: Way, units: Weights, chunk: int, pool: ThreadPoolExecutor) -> Way:
    """Linearises once, and then Python's threads call a compiled product on each chunk."""
    _, prepare, prepare_ms = linearize
    starts = range(0, COLUMNS, chunk)
    parts = [select(units, slice(it, it + chunk) if chunk > 1 else it) for it in starts]
    products, products_ms = compiled(apply_to_each if chunk > 1 else apply, prepare(), parts[0])

    def columns() -> tuple[Weights, ...]:
        product = prepare()
        return tuple(pool.map(lambda part: jax.block_until_ready(products(product, part)), parts))

    return f"threads(linearize) by {chunk}", columns, prepare_ms + products_ms


def measure(model: str, repeats: int, pool: ThreadPoolExecutor) -> dict[str, list[Time]]:
    loss, weights, batch = case(model)
    units = unit_vectors(weights)
    unit = select(units, 0)
    hessians: dict[str, Hessian] = {
        "jvp(grad)": partial(forward_over_reverse, loss),
        "linearize": partial(linearized, loss),
        "vjp(grad)": partial(reverse_over_reverse, loss),
    }

    def timed(way: Way) -> Time:
        name, work, compile_ms = way
        return Time(name, milliseconds(lambda: jax.block_until_ready(work()), repeats), compile_ms)

    def from_scratch(name: str) -> Way:
        return way(name, lambda w, b, v: hessians[name](w, b)(v), weights, batch, unit)

    linearize = way("linearize", hessians["linearize"], weights, batch)
    product = linearize[1]()
    further, further_ms = compiled(apply, product, unit)
    expected = flatten(tuple(further(product, select(units, it)) for it in range(COLUMNS)))

    def checked(way: Way) -> Way:
        tolerance = 1e-3 * np.abs(expected).max()
        found = flatten(way[1]())
        np.testing.assert_allclose(found, expected, 0, tolerance, equal_nan=False, err_msg=way[0])
        return way

    def ways_to_columns() -> Iterator[Way]:
        for name, hessian in hessians.items():
            yield all_at_once(name, hessian, weights, batch, units)
        for chunk in CHUNKS:
            yield threaded(linearize, units, chunk, pool)
            # Inside a compiled loop, XLA's convolutions are dozens of times slower.
            if loss is not cnn:
                for name in "linearize", "vjp(grad)":
                    yield mapped(name, hessians[name], weights, batch, units, chunk)

    return {
        "gradient_ms": [timed(way("grad", jax.value_and_grad(loss), weights, batch))],
        "product_ms": [timed(from_scratch(name)) for name in ("jvp(grad)", "vjp(grad)")],
        "further_product_ms": [timed(("linearize", partial(further, product, unit), further_ms))],
        "columns_ms": [timed(checked(it)) for it in ways_to_columns()],
    }


def main() -> None:
    arguments = peer_command_line(__doc__).parse_args()
    configure()
    with ThreadPoolExecutor(DEVICES) as pool:
        peer = f"JAX {jax.__version__}, {DEVICES} threads"
        report(peer, lambda model: measure(model, arguments.repeats, pool), arguments)


if __name__ == "__main__":
    main()
