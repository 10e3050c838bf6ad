"""Fitting the networks' weights with PyTorch, which only this script needs."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from facelab.core.detection.cloud import COARSE_SPACING
from facelab.core.detection.face import OPPOSITE
from facelab.core.detection.network import VOTERS, Layers, bump_network, features, landmark_network, pose_network
from facelab.core.detection.views import FINE, FINE_ORIGIN, FINE_SPACING
from facelab.core.landmarks.labels import LOWER_LIP, MANUAL, UPPER_LIP
from facelab.core.simulation.shapes import Rng
from training.detector.samples import MARGIN, SENSORS, Shard

# The families' landmarks sit in creases: the outer eye corner in the cleft between the lids, the lips' outline just
# outside their red. Where a scanner's smoothing has closed the creases, they are moved to where colour shows them. The
# eyes' 2 mm is to the lids' outer edges on the families; the lips' were read off three real textured scans.
_SMOOTHING = ("structured-light", "photogrammetry", "stereo")
_SHIFTS = {"eye_outer_right": (-2, 0, 0), "eye_outer_left": (2, 0, 0)}
_SHIFTS |= dict.fromkeys(UPPER_LIP, (0, -1.3, 0.2)) | dict.fromkeys(LOWER_LIP, (0, 1.8, 1.0))

Loss = Callable[["LearningLayers"], tuple[torch.Tensor, ...]]
"""The loss of a fresh batch, then figures to watch."""


class LearningLayers:
    """`Weights` whose `Layers` come into being on first use. Batch normalisation is folded into them on export.

    Layers that `start` holds, as `export` gave them, begin as they were there.
    """

    arrays = torch

    def __init__(self, start: Shard) -> None:
        self.start = start
        self.weights: dict[str, torch.Tensor] = {}
        self.norms: dict[str, torch.nn.BatchNorm2d] = {}
        self.biases: dict[str, torch.Tensor] = {}

    def conv(
        self, name: str, images: torch.Tensor, width: int, size: int = 3, stride: int = 1, linear: bool = False
    ) -> torch.Tensor:
        if name not in self.weights:
            self._create(name, images, width, size, stride, linear)
        if linear:
            return functional.linear(images, self.weights[name]).float() + self.biases[name]
        return self.norms[name](_convolve(images, self.weights[name], size, stride)).relu_().permute(0, 2, 3, 1)

    @torch.no_grad()
    def _create(self, name: str, images: torch.Tensor, width: int, size: int, stride: int, linear: bool) -> None:
        inputs = size * size * images.shape[-1]
        weights, bias = torch.randn(width, inputs) * (0.05 if linear else 1) / inputs**0.5, torch.zeros(width)
        norm = torch.nn.BatchNorm2d(width, momentum=0.02)
        if name in self.start:
            weights = torch.from_numpy(self.start[name].astype("f4")).T.contiguous()
            bias = torch.from_numpy(self.start[f"{name}_bias"].astype("f4"))
            if not linear:
                out = _convolve(images, weights, size, stride).float()
                norm.weight[:], norm.bias[:] = out.std((0, 2, 3)), out.mean((0, 2, 3)) + bias
                weights = functional.normalize(weights)
        self.weights[name] = weights.contiguous().requires_grad_()
        if linear:
            self.biases[name] = bias.requires_grad_()
        else:
            self.norms[name] = norm

    def enlarge(self, images: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(images.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)

    def flatten(self, images: torch.Tensor) -> torch.Tensor:
        return images.reshape(len(images), 1, 1, -1)

    def vote(self, images: torch.Tensor, topics: int) -> torch.Tensor:
        count, rows, columns, _ = images.shape
        votes = images.reshape(count, rows * columns, -1, topics)
        places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)[None, :, :, None]
        values = torch.cat([votes[:, :, 1:], places.expand(count, -1, -1, topics)], 2)
        return (votes[:, :, :1].softmax(1) * values).sum(1, keepdim=True).swapaxes(2, 3)

    def run(self, network: Callable[[Layers, Any], tuple[Any, ...]], images: torch.Tensor) -> tuple[Any, ...]:
        return network(self, images)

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


def _convolve(images: torch.Tensor, weights: torch.Tensor, size: int, stride: int) -> torch.Tensor:
    kernel = weights.view(len(weights), size, size, -1).permute(0, 3, 1, 2)
    return functional.conv2d(images.permute(0, 3, 1, 2), kernel, None, stride, int(size > 1))


def learn(loss: Loss, steps: int, start: Shard, rate: float = 2.5e-3) -> Shard:
    """The trained weights: Muon for the hidden layers and Adam for the rest, at a `rate` that falls to nothing."""
    torch.manual_seed(0)
    layers = LearningLayers(start)
    loss(layers)
    hidden = [layers.weights[name] for name in layers.norms]
    rest = [*(layers.weights[name] for name in layers.biases), *layers.biases.values()]
    rest += [parameter for norm in layers.norms.values() for parameter in norm.parameters()]
    optimisers = [
        torch.optim.Muon(hidden, rate, weight_decay=0.08, momentum=0.92, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, rate, (0.9, 0.98), weight_decay=0, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 50, 1.2 * (1 - step / steps), 1))
        for optimiser in optimisers
    ]
    watched = []
    for step in range(1, steps + 1):
        total, *figures = loss(layers)
        total.backward()
        torch.nn.utils.clip_grad_norm_(hidden + rest, 5)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        watched.append([figure.item() for figure in figures])
        if step % 250 == 0:
            print(
                f"step {step} of {steps}, {time.process_time():.0f} s:", np.mean(watched[-250:], 0).round(3), flush=True
            )
    return layers.export()


def bump_loss(data: Shard, rng: Rng, batch: int = 1024) -> Loss:
    def loss(layers: LearningLayers) -> tuple[torch.Tensor, ...]:
        chosen = rng.integers(len(data["spin_images"]), size=batch)
        odds = bump_network(layers, torch.from_numpy(data["spin_images"][chosen].astype("f4")))
        doubt = functional.binary_cross_entropy_with_logits(odds, torch.from_numpy(data["is_nose"][chosen]).float())
        return doubt, doubt

    return loss


def pose_loss(data: Shard, rng: Rng, batch: int = 192) -> Loss:
    def loss(layers: LearningLayers) -> tuple[torch.Tensor, ...]:
        chosen = rng.integers(len(data["coarse"]), size=batch)
        depths, poses = data["coarse"][chosen].astype("f4"), data["poses"][chosen].astype("f4")
        depths[::2], poses[::2] = depths[::2, :, ::-1], poses[::2][:, [1, 0, 2, 3]] * (-1, 1, 1)
        truth = torch.from_numpy(poses)
        is_face = truth[:, 0, 0].isfinite()
        with torch.autocast("cpu", torch.bfloat16):
            odds, found = pose_network(layers, torch.from_numpy(features(depths, COARSE_SPACING)))
        error = (found[is_face] - truth[is_face]).norm(dim=2).mean()
        doubt = functional.binary_cross_entropy_with_logits(odds, is_face.float())
        return error / 5 + 3 * doubt, error, doubt

    return loss


def landmark_loss(data: Shard, rng: Rng, faces: int = 58, decoys: int = 6) -> Loss:
    voters = torch.from_numpy(VOTERS.astype("f4"))[None, :, None]
    is_face = (torch.arange(faces + decoys) < faces).float()
    smooths = np.isin(list(SENSORS), _SMOOTHING)[data["sensor"]]
    shifts = np.array([_SHIFTS.get(label, (0, 0, 0)) for label in MANUAL])

    def loss(layers: LearningLayers) -> tuple[torch.Tensor, ...]:
        chosen = rng.integers(len(data["fine"]), size=faces)
        views = np.concatenate([data["fine"][chosen], data["decoys"][rng.integers(len(data["decoys"]), size=decoys)]])
        covers, marks = np.zeros(views.shape, np.uint8), np.zeros((len(views), 20, 3))
        covers[:faces] = np.unpackbits(data["cover"][chosen], 2, views.shape[2])
        marks[:faces] = data["landmarks"][chosen]
        marks[:faces] += smooths[chosen, None, None] * shifts
        depths, covers, marks = _augmented(views, covers, marks, rng)
        with torch.autocast("cpu", torch.bfloat16):
            out = landmark_network(layers, torch.from_numpy(features(depths, FINE_SPACING)))
        truth, expected = torch.from_numpy(marks[:faces]), out.errors[:faces]
        errors = (out.points[:faces] - truth).norm(dim=2)
        # Points that cannot be known well count for less; the second term is least when `expected` is the mean error.
        placing = (errors / expected.detach().clamp(0.7, 10) ** 0.7).mean()
        calibration = (errors.detach() / expected + expected.log()).mean()
        nearby = torch.softmax(-((voters - truth[:, None, :, :2]) ** 2).sum(3) / (2 * 7.0**2), 1)
        voting = -(nearby * (out.votes[:faces].softmax(1) + 1e-9).log()).sum(1).mean()
        doubt = functional.binary_cross_entropy_with_logits(out.odds, is_face)
        sizing = (out.log_size[:faces] - torch.from_numpy(data["log_size"][chosen])).abs().mean()
        shown = depths[:faces] > -100
        shown, covered = (_halved(torch.from_numpy(image)) for image in (shown, shown & (covers[:faces] > 0)))
        covering = functional.binary_cross_entropy_with_logits(out.cover[:faces], covered / shown.clamp(0.1), shown)
        total = placing + 0.3 * calibration + 0.1 * voting + doubt + 0.7 * sizing + 2 * covering
        return total, errors.mean(), errors.median(), doubt, sizing, covering

    return loss


def _halved(images: torch.Tensor) -> torch.Tensor:
    return functional.avg_pool2d(images.float(), 2)


def _augmented(views: np.ndarray, covers: np.ndarray, marks: np.ndarray, rng: Rng) -> tuple[np.ndarray, ...]:
    """Fine views shifted, tilted, deepened and mirrored at random, with their covers and landmarks."""
    count = len(views)
    corners = rng.integers(2 * MARGIN + 1, size=(count, 2))
    views, covers = (
        np.stack([image[y : y + FINE[0], x : x + FINE[1]] for image, (x, y) in zip(images, corners, strict=True)])
        for images in (views, covers)
    )
    depths = torch.from_numpy(views).float().numpy()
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
    covers[::2] = covers[::2, :, ::-1]
    return depths, covers, marks.astype("f4")
