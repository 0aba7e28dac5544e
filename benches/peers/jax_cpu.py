"""JAX at its fastest on a CPU."""

import os
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from harness import keep_freed_memory

AVAILABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# A power of two up to 16, so that the columns and the points divide evenly.
DEVICES = min(16, 1 << (AVAILABLE or 1).bit_length() - 1)
AXIS = "cores"
# An array is either whole on every device, or divided among them along its first axis.
WHOLE, DIVIDED = PartitionSpec(), PartitionSpec(AXIS)


def configure() -> None:
    """Makes each core a device. A computation on one device still has all of XLA's threads."""
    keep_freed_memory()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def place(arrays: object, layout: PartitionSpec) -> object:
    return jax.device_put(arrays, NamedSharding(mesh(), layout))


def on_each_core(
    function: Callable[..., Any], inputs: tuple[PartitionSpec, ...], output: PartitionSpec
) -> Callable[..., Any]:
    return jax.shard_map(function, mesh=mesh(), in_specs=inputs, out_specs=output, check_vma=False)


def compiled(function: Callable[..., Any], *arguments: object) -> tuple[Callable[..., Any], float]:
    """`function` compiled for arguments like these, and the milliseconds that this took."""
    options: dict[str, Any] = {
        "xla_cpu_enable_fast_math": True,
        "xla_cpu_prefer_vector_width": 512,
    }
    jax.block_until_ready(arguments)
    start = time.perf_counter()
    executable = jax.jit(function).lower(*arguments).compile(options)
    return executable, 1e3 * (time.perf_counter() - start)
