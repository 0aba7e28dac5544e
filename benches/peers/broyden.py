"""Solves the Burgers equation of the `pinn` example by dense self-scaled Broyden (Al-Baali 1998).

The network, the scheme of its initial weights, the points and the error are the example's, in f64.
A seed draws other weights here than there. JAX compiles the gradient before the clock starts.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy.linalg.blas import dsymv, dsyr2k
from scipy.optimize import line_search
from threadpoolctl import threadpool_limits

from harness import add_burgers_options, command_line, table
from jax_cpu import AXIS, DIVIDED, WHOLE, compiled, configure, on_each_core, place

Vector = NDArray[np.float64]

VISCOSITY = 0.01 / np.pi
LAYERS = list(pairwise([2, 20, 20, 20, 20, 1]))
PLASTIC = 1.324_717_957_244_746  # The real root of p³ = p + 1.
CHUNK = 250  # The points of which a pass through the network stays in the cache.


def initial_weights(seed: int) -> Vector:
    """Each layer's Glorot-normal matrix, and then its bias of zeros."""
    random = np.random.default_rng(seed)
    layers = ((random.normal(0, np.sqrt(2 / (m + n)), m * n), np.zeros(n)) for m, n in LAYERS)
    return np.concatenate([part for layer in layers for part in layer])


def training_points() -> tuple[Array, Array]:
    """Roberts' sequence, with three in eight near the shock."""
    index = np.arange(4000)
    x, t = ((0.5 + index / PLASTIC**power) % 1 for power in (1, 2))
    return jnp.asarray((2 * x - 1) * np.where(index < 1500, 0.05, 1)), jnp.asarray(t)


def solution(weights: Array, x: Array, t: Array) -> tuple[Array, Array, Array, Array]:
    """The network's u, u_t, u_x and u_xx, with the initial and boundary values built in.

    The derivatives are carried through the layers by hand, which is faster than nested `jvp`.
    """
    h = jnp.stack([x, 2 * t - 1], 1)
    h_t, h_x, h_xx = jnp.array([[[0.0, 2.0]], [[1.0, 0.0]], [[0.0, 0.0]]])
    for m, n in LAYERS:
        matrix, bias, weights = jnp.split(weights, [m * n, m * n + n])
        z, z_t, z_x, z_xx = (it @ matrix.reshape(m, n) for it in (h, h_t, h_x, h_xx))
        z += bias
        h = jnp.tanh(z)
        h_t, h_x, h_xx = ((1 - h**2) * it for it in (z_t, z_x, z_xx - 2 * h * z_x**2))
    z, z_t, z_x, z_xx = (it[:, 0] for it in (z, z_t, z_x, z_xx))
    bump, sine = 1 - x**2, jnp.sin(np.pi * x)
    return (
        t * bump * z - sine,
        bump * (z + t * z_t),
        t * (bump * z_x - 2 * x * z) - np.pi * jnp.cos(np.pi * x),
        t * (bump * z_xx - 4 * x * z_x - 2 * z) + np.pi**2 * sine,
    )


def loss(weights: Array, x: Array, t: Array) -> Array:
    """The mean square of the residual."""
    u, u_t, u_x, u_xx = solution(weights, x, t)
    return jnp.mean((u_t + u * u_x - VISCOSITY * u_xx) ** 2)


def loss_and_gradient(weights: Array, x: Array, t: Array) -> object:
    """Each core takes its share of the points in chunks, and all get the mean."""
    chunks = x.reshape(-1, CHUNK), t.reshape(-1, CHUNK)
    results = lax.map(lambda chunk: jax.value_and_grad(loss)(weights, *chunk), chunks)
    return lax.pmean([it.mean(0) for it in results], AXIS)


def exact(x: Vector, t: Vector) -> Vector:
    """The Cole-Hopf integral: a mean of -sin π(x - η) under a Gaussian, reweighted."""
    above, below = np.zeros_like(x), np.zeros_like(x)
    for z in np.arange(-260, 261) / 20:
        angle = np.pi * (x - z * np.sqrt(4 * VISCOSITY * t))
        weight = np.exp(-z * z - np.cos(angle) / (2 * np.pi * VISCOSITY))
        above -= weight * np.sin(angle)
        below += weight
    return above / below


def error(weights: Vector) -> float:
    """The L2 error of u on a grid of other points, relative to the exact solution."""
    x, t = (it.ravel() for it in np.meshgrid(np.linspace(-1, 1, 202), np.linspace(0, 1, 202)))
    found, wanted = np.asarray(solution(*map(jnp.asarray, (weights, x, t)))[0]), exact(x, t)
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def update(inverse: Vector, s: Vector, y: Vector, s_bs: float) -> None:
    """Updates the upper triangle of H = B⁻¹ in place, for a step s that changed the gradient by y.

    H becomes (H - Hy·yᵀH/yᵀHy + φ·yᵀHy·vvᵀ)/τ + ssᵀ/yᵀs, where v = s/yᵀs - Hy/yᵀHy.
    """
    hy = dsymv(1.0, inverse, y)
    ys, y_hy = float(y @ s), float(y @ hy)
    b, h = s_bs / ys, y_hy / ys
    a = max(b * h - 1, 1e-16)
    rho = min(1, h * (1 - (a / (1 + a)) ** 0.5))
    theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
    sigma = 1 + a * theta
    scale, root = min(1, 1 / b), sigma ** (1 / (1 - len(s)))
    tau = min(scale * root, sigma) if theta <= 0 else scale * min(root, 1 / theta)
    phi = (1 - theta) / sigma
    basis = np.array([s, hy, s / ys - hy / y_hy]).T
    factors = np.array([1 / ys, -1 / (tau * y_hy), phi * y_hy / tau])
    dsyr2k(0.5, basis * factors, basis, beta=1 / tau, c=inverse, overwrite_c=True)


def descend(
    evaluate: Callable[[Vector], tuple[float, Vector]], weights: Vector
) -> Iterator[tuple[float, Vector]]:
    """Yields the loss and the weights at the start and after each step, until it stalls."""
    latest = weights, evaluate(weights)

    def at(point: Vector) -> tuple[float, Vector]:
        """SciPy asks for the value and the gradient apart, and one evaluation serves both."""
        nonlocal latest
        if not np.array_equal(point, latest[0]):
            latest = point, evaluate(point)
        return latest[1]

    def value_at(point: Vector) -> float:
        return at(point)[0]

    def gradient_at(point: Vector) -> Vector:
        return at(point)[1]

    value, gradient = at(weights)
    yield value, weights
    while True:
        inverse, start = np.eye(len(weights), order="F"), value
        while True:
            direction = dsymv(-1.0, inverse, gradient)
            length = line_search(value_at, gradient_at, weights, direction, gradient, value)[0]
            if length is None:
                break
            step, before = length * direction, gradient
            weights = weights + step
            value, gradient = at(weights)
            yield value, weights
            if step @ (gradient - before) > 0:
                update(inverse, step, gradient - before, -length * float(step @ before))
        # A failed search starts the matrix again, unless it had only just started.
        if value == start:
            return


def main() -> None:
    parser = command_line(__doc__)
    add_burgers_options(parser)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    configure()
    warnings.filterwarnings("ignore", ".*line search")
    # Idle BLAS threads would spin on the cores that the gradient needs.
    threadpool_limits(1, "blas")

    weights = initial_weights(arguments.seed)
    x, t = (place(it, DIVIDED) for it in training_points())
    function = on_each_core(loss_and_gradient, (WHOLE, DIVIDED, DIVIDED), WHOLE)
    executable, compile_ms = compiled(function, weights, x, t)

    def evaluate(weights: Vector) -> tuple[float, Vector]:
        value, gradient = executable(weights, x, t)
        return float(value), np.asarray(gradient)

    start = time.perf_counter()
    for steps, (value, reached) in enumerate(descend(evaluate, weights)):
        last = steps, value, reached
        if time.perf_counter() - start >= arguments.seconds:
            break
    seconds = time.perf_counter() - start
    steps, value, weights = last
    header = ["Method", "Loss", "Relative error of u", "Seconds", "Steps", "Seconds to compile"]
    figures = f"{value:.1e}", f"{error(weights):.1e}", f"{seconds:.1f}", steps
    print(table(header, [["Self-scaled Broyden", *figures, f"{compile_ms / 1e3:.1f}"]]))


if __name__ == "__main__":
    main()
