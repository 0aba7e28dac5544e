"""The models of `cargo run --bin curvature` in JAX, with their losses and random batches."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# A matrix or a filter with its bias, or a normalisation's gain and shift.
Layer = tuple[Array, Array]
Weights = list[Layer]
Batch = tuple[Array, Array]
Loss = Callable[[Weights, Batch], Array]

HEADS = 4
ENCODER_LAYERS = 8  # Query, key, value, output, norm, widen, narrow, norm.


def linear(layer: Layer, inputs: Array) -> Array:
    return inputs @ layer[0] + layer[1]


def convolve(layer: Layer, images: Array) -> Array:
    """Channels come last, which is the layout of XLA's CPU kernels."""
    axes = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(images, layer[0], (1, 1), "SAME", None, None, axes) + layer[1]


def max_pool(images: Array) -> Array:
    rows, height, width, channels = images.shape
    return images.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))


def normalize(layer: Layer, inputs: Array) -> Array:
    centred = inputs - inputs.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * layer[0] + layer[1]


def encode(layers: Weights, inputs: Array) -> Array:
    *projections, output, first_norm, widen, narrow, second_norm = layers
    split = (*inputs.shape[:2], HEADS, -1)
    query, key, value = (linear(it, inputs).reshape(split).swapaxes(1, 2) for it in projections)
    attention = jax.nn.softmax(query @ key.swapaxes(2, 3) / math.sqrt(query.shape[-1]))
    mixed = (attention @ value).swapaxes(1, 2).reshape(inputs.shape)
    hidden = normalize(first_norm, inputs + linear(output, mixed))
    wide = jax.nn.gelu(linear(widen, hidden), approximate=False)
    return normalize(second_norm, hidden + linear(narrow, wide))


def cross_entropy(logits: Array, labels: Array) -> Array:
    chosen = jax.nn.one_hot(labels, logits.shape[1])
    return -(jax.nn.log_softmax(logits) * chosen).sum(1).mean()


def logistic(weights: Weights, batch: Batch) -> Array:
    logits = linear(weights[0], batch[0])
    return (jax.nn.softplus(logits) - batch[1] * logits).mean()


def mlp(weights: Weights, batch: Batch) -> Array:
    first, second, head = weights
    hidden = jnp.tanh(linear(second, jnp.tanh(linear(first, batch[0]))))
    return cross_entropy(linear(head, hidden), batch[1])


def cnn(weights: Weights, batch: Batch) -> Array:
    first, second, head = weights
    pooled = max_pool(jax.nn.relu(convolve(first, batch[0])))
    features = jax.nn.relu(convolve(second, pooled)).mean((1, 2))
    return cross_entropy(linear(head, features), batch[1])


def transformer(weights: Weights, batch: Batch) -> Array:
    hidden = batch[0]
    for start in range(0, len(weights) - 1, ENCODER_LAYERS):
        hidden = encode(weights[start : start + ENCODER_LAYERS], hidden)
    return cross_entropy(linear(weights[-1], hidden.mean(1)), batch[1])


def case(name: str) -> tuple[Loss, Weights, Batch]:
    """The model of this name, in f32."""
    random = np.random.default_rng(0)

    def layer(*shape: int, outputs: tuple[int, ...] | None = None) -> Layer:
        outputs = shape[-1:] if outputs is None else outputs
        bound = math.sqrt(math.prod(outputs) / math.prod(shape))
        matrix, bias = (random.uniform(-bound, bound, it) for it in (shape, outputs))
        return jnp.asarray(matrix, jnp.float32), jnp.asarray(bias, jnp.float32)

    def labelled(*shape: int, classes: int = 10) -> Batch:
        inputs = random.standard_normal(shape, np.float32)
        return jnp.asarray(inputs), jnp.asarray(random.integers(classes, size=shape[0]))

    def encoder() -> Weights:
        attention = [layer(64, 64) for _ in range(4)]
        norm = jnp.ones(64), jnp.zeros(64)
        return [*attention, norm, layer(64, 128), layer(128, 64), norm]

    match name:
        case "logistic":
            return logistic, [layer(300, outputs=())], labelled(49_749, 300, classes=2)
        case "mlp":
            return mlp, [layer(784, 256), layer(256, 256), layer(256, 10)], labelled(512, 784)
        case "cnn":
            weights = [layer(3, 3, 3, 16), layer(3, 3, 16, 32), layer(32, 10)]
            return cnn, weights, labelled(32, 32, 32, 3)
        case _:
            return transformer, [*encoder(), *encoder(), layer(64, 10)], labelled(16, 32, 64)
