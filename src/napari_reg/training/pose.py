"""Training the pose network with no measure of similarity: its answer must follow the image.

Let A be the prediction for an image, and A' that for the image resampled through a known affine B.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from napari_reg import io
from napari_reg.deferred import F, Tensor, torch
from napari_reg.geometry import matrices
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.networks.background import without_background
from napari_reg.networks.blueprints import PoseBlueprint
from napari_reg.training import chance
from napari_reg.training.devices import device_of, mixed_precision, sent
from napari_reg.training.loop import Task
from napari_reg.training.subjects import Files, list_files, load_subjects, split

PoseLoss = Literal["equivariance", "reference", "size", "anisotropy"]
ALL_LOSSES: tuple[PoseLoss, ...] = get_args(PoseLoss)

_WEIGHTS = {"equivariance": 1.0, "reference": 1.0, "size": 0.1, "anisotropy": 0.1}
_SIZE = {2: 64, 3: 32}
_BATCH = {2: 32, 3: 8}
_CANVAS = 1.5  # windows wide, so that a turned one finds the image in its corners


class PoseTask(Task):
    """Step one, for the share `first_step` of the run, learns from turns up to `first_turn`.

    Step two takes the poses that it gave the images as the truth, under large transforms.
    The first image defines the reference space.
    """

    blueprint: PoseBlueprint
    is_error = True

    def __init__(
        self,
        source: str | Path,
        *,
        start: str | Path | None = None,
        losses: Collection[PoseLoss] = ALL_LOSSES,
        first_step: float = 0.25,
        first_turn: float = 20,
        occlusion: float = 0.3,
    ) -> None:
        from napari_reg.networks.pose import seen_through, window_of

        super().__init__(start)
        source = Path(source)
        self._losses, self._occlusion = losses, occlusion
        self._first_step, self._first_turn = first_step, first_turn
        files = [Files(entry.image) for entry in list_files(source).files]
        ndim = io.read_image(files[0].image or "").ndim
        self.blueprint = PoseBlueprint(ndim=ndim, size=_SIZE[ndim])  # type: ignore[arg-type]
        if start:
            self.blueprint = weights_file.load(start, PoseBlueprint, ndim).blueprint
        size, wider = self.blueprint.size, matrices.homogeneous(_CANVAS * np.eye(ndim))
        subjects, _ = load_subjects(files, Preparation(), size)
        levels = (without_background(subject.image) for subject in subjects if subject.image)
        canvases = [
            seen_through(level, (window_of(level) @ wider)[None], round(2 * _CANVAS * size))
            for level in levels
        ]
        own, held_out = split(canvases)
        self._own, self._held_out = torch.cat(own), torch.cat(held_out or own)
        self.data = (
            f"{len(files)} images in '{source.absolute().name}', {len(held_out)} held out; "
            f"losses {', '.join(losses)}; up to {occlusion:.0%} hidden"
        )
        tested_on = "held-out" if held_out else "the training"
        self.score_name = f"Mean error in degrees on {tested_on} images at any angle"

    def loss(self, network: Any, done: float, rng: np.random.Generator) -> Tensor:
        count = _BATCH[self.blueprint.ndim]
        picked = rng.integers(len(self._own), size=count)
        if done >= self._first_step:
            if "poses" not in self.memory:
                with torch.no_grad():
                    poses = [self._upright(network.eval(), x) for x in self._own.split(count)]
                self.memory["poses"] = torch.cat(poses).cpu()
            known = self._affines(rng, count, 180, 0.2)
            found = self._answers(network.train(), self._own[picked], known, rng)
            truth = sent(self.memory["poses"][picked], found.device)
            return _distance(found, truth).add(1e-4).sqrt().mean()

        picked[: count // 4] = 0
        known = self._affines(rng, count, self._first_turn, 0.1)
        upright = self._upright(network, self._own[picked])
        found = self._answers(network, self._own[picked], known)
        # MPS has no SVD, and CUDA's waits for the host just as this does.
        sizes = sent(torch.linalg.svdvals(upright[:, :-1, :-1].cpu()), found.device)
        logs, same = sizes.add(1e-3).log(), torch.eye(len(known[0]), device=found.device)
        terms = {
            "equivariance": _distance(found, upright).mean(),
            "reference": _distance(found[: count // 4], same).mean(),
            "size": logs.square().sum(dim=1).mean(),
            "anisotropy": (logs[:, 0] - logs[:, -1]).square().mean(),
        }
        return torch.stack([_WEIGHTS[name] * terms[name] for name in self._losses]).sum()

    def validate(self, network: Any) -> float:
        images = self._held_out[np.arange(64) % len(self._held_out)]
        known = self._affines(np.random.default_rng(0), len(images), 180, 0.1)
        answers = self._answers(network, images, known), self._upright(network, images)
        found, upright = (
            matrices.nearest_rotation(a[:, :-1, :-1].numpy(force=True)) for a in answers
        )
        cosines = ((found * upright).sum(axis=(1, 2)) - (self.blueprint.ndim - 2)) / 2
        return float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean())

    def _affines(
        self, rng: np.random.Generator, count: int, degrees: float, amount: float
    ) -> np.ndarray:
        ndim = self.blueprint.ndim
        turns = np.array([chance.turn(rng, ndim, degrees) for _ in range(count)])
        strains = np.eye(ndim) + rng.uniform(-amount / 2, amount / 2, turns.shape)
        strains *= np.exp(rng.uniform(-amount, amount, (count, 1, 1)))
        return matrices.homogeneous(turns @ strains, rng.uniform(-amount, amount, (count, ndim)))

    def _upright(self, network: Any, canvases: Tensor) -> Tensor:
        """Return A."""
        same = np.tile(np.eye(self.blueprint.ndim + 1), (len(canvases), 1, 1))
        return self._answers(network, canvases, same)

    def _answers(
        self,
        network: Any,
        canvases: Tensor,
        known: np.ndarray,
        rng: np.random.Generator | None = None,
    ) -> Tensor:
        """Return BA' for each B in `known`. With `rng`, parts of the images are hidden."""
        device, shape = device_of(network), [self.blueprint.size] * self.blueprint.ndim
        through = sent(known, device)
        cube = F.affine_grid(through[:, :-1], [len(known), 1, *shape], align_corners=False)
        windows = F.grid_sample(sent(canvases, device), cube / _CANVAS, align_corners=False)
        if rng:
            gammas = sent(rng.lognormal(0, 0.2, (len(known), 1, *[1] * len(shape))), device)
            windows = windows.clamp(min=0) ** gammas * self._visible(rng, cube.movedim(-1, 1))
        with mixed_precision(network, [side // 16 for side in shape]):
            poses = network(windows)
        return through @ poses

    def _visible(self, rng: np.random.Generator, cube: Tensor) -> Tensor:
        """Hide a random box from most images. One that reaches past the edge cuts a side off."""
        count, ndim = cube.shape[:2]
        shares = self._occlusion * rng.random((count, 1)) * (rng.random((count, 1)) < 0.75)
        aspects = rng.normal(0, 0.5, (count, ndim))
        halves = shares ** (1 / ndim) * np.exp(aspects - aspects.mean(axis=1, keepdims=True))
        turns = np.array([chance.turn(rng, ndim, 180) for _ in range(count)])
        to_box = sent(turns / (halves[..., None] + 1e-6), cube.device)
        offsets = cube.flatten(2) - sent(rng.uniform(-0.7, 0.7, (count, ndim, 1)), cube.device)
        return ((to_box @ offsets).abs().amax(dim=1) > 1).view_as(cube[:, :1])


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(dim=(-2, -1))
