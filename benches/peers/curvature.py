"""Times PyTorch's three ways to 64 Hessian columns on the models of `cargo run --bin curvature`.

    python benches/peers/curvature.py [--device cpu|cuda] [--ours FILE]

FILE is that command's --json output; with it, each model's line ends with the ratio.
A gradient and single products are timed too.
"""

from contextlib import nullcontext

import torch
from harness import COLUMNS, Time, keep_freed_memory, milliseconds, peer_command_line, report
from torch import nn
from torch.func import functional_call, grad, jvp, vmap
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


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
    """The ways to each task, as functions of 64 unit vectors that are split by parameter."""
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

    def product(first, units):
        return torch.autograd.grad(first, weights, [unit[0] for unit in units], retain_graph=True)

    chunks, kept = (8, COLUMNS), gradients()
    return {
        "gradient_ms": {"backward": [lambda _: torch.autograd.grad(criterion(model(inputs), targets), weights)]},
        "product_ms": {"double backward": [lambda units: product(gradients(), units)]},
        "further_product_ms": {"double backward": [lambda units: product(kept, units)]},
        "columns_ms": {
            "vmap(jvp(grad))": [forward_over_reverse(chunk) for chunk in chunks],
            "batched double backward": [batched(chunk) for chunk in chunks],
            "looped double backward": [looped],
        },
    }


def unit_vectors(model, device):
    sizes = [weight.numel() for weight in model.parameters()]
    units = torch.zeros(COLUMNS, sum(sizes), device=device)
    units[range(COLUMNS), torch.randperm(sum(sizes))[:COLUMNS]] = 1
    parts = zip(units.split(sizes, 1), model.parameters())
    return tuple(part.reshape(COLUMNS, *weight.shape).contiguous() for part, weight in parts)


def measure(case, arguments):
    *tensors, criterion = case
    model, inputs, targets = (item.to(arguments.device) for item in tensors)
    units = unit_vectors(model, arguments.device)

    def finish(variant):
        variant(units)
        if arguments.device == "cuda":
            torch.cuda.synchronize()

    def best(variants):
        return min(milliseconds(lambda: finish(variant), arguments.repeats) for variant in variants)

    # The fused attention kernels have no second derivative.
    with sdpa_kernel(SDPBackend.MATH):
        tasks, times = ways(model, inputs, targets, criterion), {}
    for task, task_ways in tasks.items():
        with nullcontext() if task == "gradient_ms" else sdpa_kernel(SDPBackend.MATH):
            times[task] = [Time(way, best(variants)) for way, variants in task_ways.items()]
    return times


def main():
    parser = peer_command_line(__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()

    keep_freed_memory()
    torch.manual_seed(0)
    by_name = {name: case for name, *case in cases()}
    peer = f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads"
    report(peer, lambda name: measure(by_name[name], arguments), arguments)


if __name__ == "__main__":
    main()
