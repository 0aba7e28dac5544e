"""Times PyTorch's three ways to 64 Hessian columns on the models of `cargo run --bin curvature`.

    python benches/peers/curvature.py [--device cpu|cuda] [--ours FILE]

FILE is that command's --json output; with it, the table ends with the ratio.
"""

import argparse
import json
import statistics
import time

import torch
from torch import nn
from torch.func import functional_call, grad, jvp, vmap
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

COLUMNS = 64


class MeanOverSteps(nn.Module):
    def forward(self, sequences):
        return sequences.mean(1)


def cases():
    """Yields each name, model, inputs, targets and criterion."""
    logistic = nn.Sequential(nn.Linear(300, 1), nn.Flatten(0))
    labels = torch.randint(2, (49_749,)).float()
    yield "logistic", logistic, torch.randn(49_749, 300), labels, functional.binary_cross_entropy_with_logits

    mlp = [nn.Linear(784, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 10)]
    cnn = [
        nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Linear(32, 10),
    ]
    encoder = [nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True) for _ in range(2)]
    transformer = [*encoder, MeanOverSteps(), nn.Linear(64, 10)]
    classifiers = [("mlp", mlp, (512, 784)), ("cnn", cnn, (32, 3, 32, 32)), ("transformer", transformer, (16, 32, 64))]
    for name, layers, shape in classifiers:
        yield name, nn.Sequential(*layers), torch.randn(shape), torch.randint(10, shape[:1]), functional.cross_entropy


def ways(model, inputs, targets, criterion):
    """Each way as a function from 64 unit vectors, split by parameter, to their products."""
    names, weights = zip(*model.named_parameters())

    def loss(*values):
        return criterion(functional_call(model, dict(zip(names, values)), inputs), targets)

    def gradients():
        return torch.autograd.grad(criterion(model(inputs), targets), weights, create_graph=True)

    def forward_over_reverse(chunk):
        gradient, point = grad(loss, tuple(range(len(weights)))), tuple(w.detach() for w in weights)
        return lambda units: vmap(lambda *unit: jvp(gradient, point, unit)[1], chunk_size=chunk)(*units)

    def batched(chunk):
        def run(units):
            first = gradients()
            parts = zip(*(unit.split(chunk) for unit in units))
            return [torch.autograd.grad(first, weights, part, retain_graph=True, is_grads_batched=True) for part in parts]

        return run

    def looped(units):
        first = gradients()
        return [torch.autograd.grad(first, weights, unit, retain_graph=True) for unit in zip(*units)]

    chunks = (8, COLUMNS)
    return {
        "vmap(jvp(grad))": [forward_over_reverse(chunk) for chunk in chunks],
        "batched double backward": [batched(chunk) for chunk in chunks],
        "looped double backward": [looped],
    }


def unit_vectors(model, device):
    sizes = [weight.numel() for weight in model.parameters()]
    units = torch.zeros(COLUMNS, sum(sizes), device=device)
    units[range(COLUMNS), torch.randperm(sum(sizes))[:COLUMNS]] = 1
    parts = zip(units.split(sizes, 1), model.parameters())
    return tuple(part.reshape(COLUMNS, *weight.shape).contiguous() for part, weight in parts)


def milliseconds(way, units, arguments):
    times = []
    for _ in range(arguments.repeats + 1):
        start = time.perf_counter()
        way(units)
        if arguments.device == "cuda":
            torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--ours", type=argparse.FileType())
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    ours = {case["name"]: case["columns_ms"] for case in json.load(arguments.ours)["cases"]} if arguments.ours else {}

    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, ms for {COLUMNS} columns")
    for name, model, inputs, targets, criterion in cases():
        model, inputs, targets = (item.to(arguments.device) for item in (model, inputs, targets))
        units = unit_vectors(model, arguments.device)
        # The fused attention kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH):
            times = {
                way: min(milliseconds(variant, units, arguments) for variant in variants)
                for way, variants in ways(model, inputs, targets, criterion).items()
            }
        row = ", ".join(f"{way} {value:.0f}" for way, value in times.items())
        ratio = f"; burn-curvature {ours[name]:.1f}, {min(times.values()) / ours[name]:.1f}x" if name in ours else ""
        print(f"{name}: {row}{ratio}", flush=True)


if __name__ == "__main__":
    main()
