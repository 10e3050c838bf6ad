"""Fitting the networks' weights with PyTorch, which only this script needs."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from facelab.core.detection.cloud import COARSE_SPACING
from facelab.core.detection.network import VOTERS, features, marker, scout
from facelab.core.detection.reading import OPPOSITE
from facelab.core.detection.views import FINE, FINE_ORIGIN, FINE_SPACING
from facelab.core.simulation.shapes import Rng
from training.detector.samples import MARGIN, Shard

Loss = Callable[["LearningLayers"], tuple[torch.Tensor, ...]]
"""The loss of a fresh batch, then figures to watch."""


class LearningLayers:
    """`Layers` that come into being on first use. Batch normalisation is folded into the weights on export."""

    arrays = torch

    def __init__(self) -> None:
        self.weights: dict[str, torch.Tensor] = {}
        self.norms: dict[str, torch.nn.BatchNorm2d] = {}
        self.biases: dict[str, torch.Tensor] = {}

    def conv(
        self, name: str, images: torch.Tensor, width: int, size: int = 3, stride: int = 1, linear: bool = False
    ) -> torch.Tensor:
        if name not in self.weights:
            inputs = size * size * images.shape[-1]
            self.weights[name] = (torch.randn(width, inputs) * (0.05 if linear else 1) / inputs**0.5).requires_grad_()
            if linear:
                self.biases[name] = torch.zeros(width, requires_grad=True)
            else:
                self.norms[name] = torch.nn.BatchNorm2d(width, momentum=0.02)
        if linear:
            return functional.linear(images, self.weights[name]).float() + self.biases[name]
        kernel = self.weights[name].view(width, size, size, -1).permute(0, 3, 1, 2)
        out = functional.conv2d(images.permute(0, 3, 1, 2), kernel, None, stride, int(size > 1))
        return self.norms[name](out).relu_().permute(0, 2, 3, 1)

    def enlarge(self, images: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(images.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        stored = {}
        for name, weights in self.weights.items():
            if norm := self.norms.get(name):
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                weights, bias = weights * gain[:, None], norm.bias - gain * norm.running_mean
            else:
                bias = self.biases[name]
            stored[name], stored[f"{name}_bias"] = np.ascontiguousarray(weights.detach().T, "f2"), bias.detach().numpy()
        return stored


def learn(loss: Loss, steps: int) -> dict[str, np.ndarray]:
    """Muon for the hidden layers and Adam for the rest, at a rate that falls to nothing."""
    torch.manual_seed(0)
    layers = LearningLayers()
    loss(layers)
    hidden = [layers.weights[name] for name in layers.norms]
    rest = [*(layers.weights[name] for name in layers.biases), *layers.biases.values()]
    rest += [parameter for norm in layers.norms.values() for parameter in norm.parameters()]
    optimisers = [
        torch.optim.Muon(hidden, 3e-3, weight_decay=0.08, momentum=0.92, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 3e-3, (0.9, 0.98), weight_decay=0, fused=True),
    ]
    rates = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 50, 1.2 * (1 - step / steps), 1))
        for optimiser in optimisers
    ]
    watched = []
    for step in range(1, steps + 1):
        total, *figures = loss(layers)
        total.backward()
        torch.nn.utils.clip_grad_norm_(hidden + rest, 5)
        for optimiser, rate in zip(optimisers, rates, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            rate.step()
        watched.append([figure.item() for figure in figures])
        if step % 250 == 0:
            print(f"step {step} of {steps}, {time.process_time():.0f} s:", np.mean(watched[-250:], 0), flush=True)
    return layers.export()


def scout_loss(data: Shard, rng: Rng, batch: int = 192) -> Loss:
    def loss(layers: LearningLayers) -> tuple[torch.Tensor, ...]:
        chosen = rng.integers(len(data["coarse"]), size=batch)
        depths, tripods = data["coarse"][chosen].astype("f4"), data["tripods"][chosen].astype("f4")
        depths[::2], tripods[::2] = depths[::2, :, ::-1], tripods[::2][:, [1, 0, 2, 3]] * (-1, 1, 1)
        truth = torch.from_numpy(tripods)
        is_face = truth[:, 0, 0].isfinite()
        with torch.autocast("cpu", torch.bfloat16):
            odds, found = scout(layers, torch.from_numpy(features(depths, COARSE_SPACING)))
        error = (found[is_face] - truth[is_face]).norm(dim=2).mean()
        doubt = functional.binary_cross_entropy_with_logits(odds, is_face.float())
        return error / 5 + 3 * doubt, error, doubt

    return loss


def marker_loss(data: Shard, rng: Rng, faces: int = 58, decoys: int = 6) -> Loss:
    voters = torch.from_numpy(VOTERS.astype("f4"))[None, :, None]
    is_face = (torch.arange(faces + decoys) < faces).float()

    def loss(layers: LearningLayers) -> tuple[torch.Tensor, ...]:
        chosen = rng.integers(len(data["fine"]), size=faces)
        views = np.concatenate([data["fine"][chosen], data["decoys"][rng.integers(len(data["decoys"]), size=decoys)]])
        depths, marks = _shaken(views, np.concatenate([data["marks"][chosen], np.zeros((decoys, 20, 3))]), rng)
        with torch.autocast("cpu", torch.bfloat16):
            odds, points, expected, shares = marker(layers, torch.from_numpy(features(depths, FINE_SPACING)))
        truth, expected = torch.from_numpy(marks[:faces]), expected[:faces]
        errors = (points[:faces] - truth).norm(dim=2)
        # Points that cannot be known well count for less; the second term is least when `expected` is the mean error.
        placing = (errors / expected.detach().clamp(0.7, 10).sqrt()).mean()
        calibration = (errors.detach() / expected + expected.log()).mean()
        nearby = torch.softmax(-((voters - truth[:, None, :, :2]) ** 2).sum(3) / (2 * 7.0**2), 1)
        voting = -(nearby * (shares[:faces] + 1e-9).log()).sum(1).mean()
        doubt = functional.binary_cross_entropy_with_logits(odds, is_face)
        return placing + 0.3 * calibration + 0.1 * voting + doubt, errors.mean(), errors.median(), doubt

    return loss


def _shaken(views: np.ndarray, marks: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Fine views shifted, tilted, deepened and mirrored at random, with their landmarks."""
    count = len(views)
    corners = rng.integers(2 * MARGIN + 1, size=(count, 2))
    crops = [view[y : y + FINE[0], x : x + FINE[1]] for view, (x, y) in zip(views, corners, strict=True)]
    depths = torch.from_numpy(np.stack(crops)).float().numpy()
    marks[..., :2] -= (corners[:, None] - MARGIN) * FINE_SPACING
    gain, lift, along_x, along_y = (
        rng.normal([1, 0, 0, 0], [0.03, 1, 0.015, 0.015], (count, 4)).astype("f4").T[..., None]
    )
    x, y = (
        np.arange(size, dtype="f4") * FINE_SPACING + edge for size, edge in zip(FINE[::-1], FINE_ORIGIN, strict=True)
    )
    depths = depths * gain[..., None] + (lift + along_x * x)[:, None] + (along_y * y)[..., None]
    marks[..., 2] = marks[..., 2] * gain + lift + along_x * marks[..., 0] + along_y * marks[..., 1]
    depths[::2], marks[::2] = depths[::2, :, ::-1], marks[::2][:, OPPOSITE] * (-1, 1, 1)
    return depths, marks.astype("f4")
