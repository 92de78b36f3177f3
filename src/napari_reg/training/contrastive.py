"""Contrastive training of the feature network on aligned pairs (InfoNCE, as in CoMIR).

Each image of a pair is cropped at its own random pose. The features of one place, steered back,
must then be more alike across the pair than those of any two places.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_reg.deferred import F, Tensor, torch
from napari_reg.networks.features import split_output, steering
from napari_reg.training.devices import device_of, mixed_precision, sent

# Two aligned inputs of the network, and last where both are valid: (7, rows, columns).
Example = Tensor

CROP = 96
BATCH = 8
_PLACES = 160
_SAME_PLACE = 5.0  # pixels within which two places are not told apart
_SHARPNESS = 16.0


def loss(network: torch.nn.Module, examples: Sequence[Example], rng: np.random.Generator) -> Tensor:
    logits = _logits(network, examples, rng)
    both_ways = logits.log_softmax(dim=1) + logits.log_softmax(dim=2)
    return -both_ways.diagonal(dim1=1, dim2=2).mean() / 2


def matched_share(network: torch.nn.Module, examples: Sequence[Example]) -> float:
    """Return the share of places whose most alike partner, of 160 in a crop, is the right one."""
    rng, hits = np.random.default_rng(0), []
    with torch.no_grad():
        for first in range(0, len(examples), BATCH):
            best = _logits(network.eval(), examples[first : first + BATCH], rng).argmax(dim=2)
            hits.append(best.cpu() == torch.arange(_PLACES))
    return float(torch.cat(hits).float().mean())


def _logits(
    network: torch.nn.Module, examples: Sequence[Example], rng: np.random.Generator
) -> Tensor:
    """Return how alike each place of one image is to each of the other, (K, places, places)."""
    device = device_of(network)
    crops, linears, places, seen_at = zip(*(_cropped(example, rng) for example in examples))
    batch = sent(torch.cat(crops), device).contiguous(memory_format=torch.channels_last)
    with mixed_precision(network):
        output = network(batch)
    at = sent(np.concatenate(seen_at), device)[:, None]
    features, confidence = split_output(F.grid_sample(output.float(), at, align_corners=False))
    features = sent(steering(np.concatenate(linears)), device) @ (features * confidence)[:, :, 0]
    points = sent(np.array(places), device)
    close = (torch.cdist(points, points) < _SAME_PLACE) & ~torch.eye(_PLACES, device=device).bool()
    return (_SHARPNESS * features[::2].mT @ features[1::2]).masked_fill(close, -1e4)


def _cropped(
    example: Example, rng: np.random.Generator
) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
    """Return two crops, their maps into the example, some places, and where each crop has them."""
    size = np.array(example.shape[:0:-1])
    middle = rng.uniform(-1, 1, 2) * np.maximum(size / 2 - 0.7 * CROP, 0)
    # The crops differ in centre too, or the distance from their edge would give a place away.
    centres = middle + rng.uniform(-10, 10, (2, 2))
    angles = rng.uniform(0, 2 * np.pi, 2)
    cos, sin = np.cos(angles), np.sin(angles)
    linears = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), -1, 0)
    linears = linears * rng.choice([-1, 1], (2, 1, 2)) * rng.lognormal(0, 0.07, (2, 1, 1))
    linears = linears @ (np.eye(2) + rng.normal(0, 0.03, (2, 2, 2)))
    to_cube = np.concatenate([linears * CROP, 2 * centres[..., None]], axis=2) / size[:, None]
    grid = F.affine_grid(example.new_tensor(to_cube), [2, 3, CROP, CROP], align_corners=False)
    crops = F.grid_sample(example[:6].unflatten(0, (2, 3)), grid, "bicubic", align_corners=False)

    places = middle + rng.uniform(-CROP / 2, CROP / 2, (4 * _PLACES, 2))
    # Real pairs are never aligned exactly, and neither are their keypoints.
    offsets = places - centres[:, None] + rng.normal(0, 0.7, (2, *places.shape))
    seen_at = offsets @ np.linalg.inv(linears).mT / (CROP / 2)
    column, row = (places + size / 2).clip(0, size - 1).astype(int).T
    usable = (np.abs(seen_at).max(axis=(0, 2)) < 0.92) & (example[6].numpy()[row, column] > 0.5)
    kept = np.argsort(~usable, kind="stable")[:_PLACES]
    return crops, linears, places[kept], seen_at[:, kept]
