"""Where the images themselves bear a transform out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_reg.geometry import Grid, Image, Landmarks, Pair, matrices
from napari_reg.geometry.appearance import kind_of, preparation_for
from napari_reg.optimisation.blocks import MIN_BLOCKS, BlockScores, choose_blocks, match_blocks
from napari_reg.optimisation.poses import climb_poses, summit
from napari_reg.optimisation.scene import Scene
from napari_reg.transforms import DisplacementField, Inverse, LinearModel, Transform, VelocityField
from napari_reg.transforms.correction import LocalCorrection

# In pixels of the working copy: half a block's side, how far it is slid, and a region's radius.
_RADIUS = {2: 5, 3: 4}
_REACH = {2: 8, 3: 5}
_REGION = {2: 12, 3: 6}
_BLOCKS = 400
# A shift up to this is no misalignment, and one further than `_APART` from it is another answer.
_TOLERANCE = 1.25
_APART = 2.5
# How many times better than any other answer a shift must score to count.
_CLEAR = 2.0
# In standard errors. The best of all poses of unrelated images reaches about 4 in 2D and 8 in 3D.
_SIGNIFICANT = {2: 7.0, 3: 9.0}
_SIGNIFICANT_NEARBY = 1.5


@dataclass(frozen=True, eq=False)
class Support:
    """How far the region round each of `points` (fixed world) would move to match, if it can tell.

    `offsets` is NaN where a region has no clear answer. All lengths are in the fixed world.
    `is_thorough` says that nearly every region has an answer, so that one without is at fault.
    `settled` is the share of regions that fit about as well where they are as anywhere nearby,
    which includes those on a plain wall.
    """

    transform: Transform
    points: np.ndarray
    offsets: np.ndarray
    tolerance: float
    region: float
    is_thorough: bool = False
    settled: float = 0.0

    @property
    def agreeing(self) -> float:
        """The share of regions that clearly match where they are."""
        return float((self.offsets <= self.tolerance).sum() / max(len(self.offsets), 1))

    @property
    def disagreeing(self) -> float:
        """The share of regions that clearly match somewhere else."""
        return float((self.offsets > self.tolerance).sum() / max(len(self.offsets), 1))

    @cached_property
    def damage(self) -> np.ndarray:
        """From 0 to 1, how far each region is off along with its neighbours, as at a tear."""
        is_off = (self.offsets > self.tolerance) | (np.isnan(self.offsets) & self.is_thorough)
        around = self._spread(is_off, self.points)
        return np.where(is_off & (around > 0.5), around, 0)

    def map(self, grid: Grid) -> Image:
        """Return over the fixed `grid`: 1 where borne out, -1 where off, 0 with no evidence."""
        lattice = grid.coarsened(max(self.region / 3, grid.spacing_for(100_000)))
        return Image(self.at(lattice.points()).astype(np.float32), lattice, name="Support")

    def at(self, places: np.ndarray) -> np.ndarray:
        """Return the map's values at fixed world points (..., ndim)."""
        votes = np.nan_to_num(np.sign(self.tolerance - self.offsets))
        return self._spread(votes, places.reshape(-1, places.shape[-1])).reshape(places.shape[:-1])

    def next_landmark(self, landmarks: Landmarks | None = None) -> np.ndarray | None:
        """Return the fixed point where a landmark would help most, or None if all is borne out.

        It is on structure that is off or unsupported, and away from the pairs being fitted.
        """
        need = np.where(np.isnan(self.offsets), 1, 2) * ~(self.offsets <= self.tolerance)
        if not need.any():
            return None
        need = self._spread(need, self.points) * (need > 0)
        if landmarks and (fitted := landmarks.having("fit")):
            gaps = np.linalg.norm(self.points[:, None] - fitted.fixed, axis=-1).min(axis=1)
            need *= np.minimum(gaps / (4 * self.region), 1)
        return self.points[need.argmax()]

    def _spread(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Average the nearest regions' values, fading to 0 away from them all."""
        from scipy.spatial import KDTree

        if not len(self.points):
            return np.zeros(len(places))
        gaps, nearest = KDTree(self.points).query(places, k=8)
        weights = np.exp(-0.5 * (gaps / (0.7 * self.region)) ** 2)
        return (weights * values[nearest]).sum(axis=1) / (weights.sum(axis=1) + 0.05)


def measure_support(pair: Pair, transform: Transform) -> Support:
    """Slide blocks of the fixed image over the warped moving one; pool their votes by region."""
    scene, ndim = Scene(pair, transform, preparation_for(pair)), pair.ndim
    spacing = _spacing(scene)
    radius, reach = _RADIUS[ndim], _REACH[ndim]
    centres, offsets = np.empty((0, ndim)), np.empty(0)
    grid, settled = scene.grid, 0.0
    if max(scene.overlap) > 0.01:
        fixed, moving = scene.structures(spacing, reach + radius)
        found = choose_blocks(fixed, moving, radius, _BLOCKS)
        if len(found) >= MIN_BLOCKS:
            grid, centres = fixed.grid, found
            blocks = match_blocks(fixed, moving, centres, radius, reach)
            regions = blocks.pooled(_REGION[ndim])
            offsets, settled = _regional_offsets(regions), _settled_share(regions)
            # Where structure is faint, only all such blocks together can tell. The clear ones are
            # left out, or they would vouch for a part that has nothing to do with them. A dense
            # field fits noise well enough to pass this test, so it does not get to take it.
            faint = np.isnan(offsets)
            if faint.sum() >= _BLOCKS / 10 and not is_free_form(transform):
                offsets[faint] = _joint_offsets(blocks.subset(faint))
    points, lengths = grid.index_to_world(centres), (_TOLERANCE * spacing, _REGION[ndim] * spacing)
    return Support(transform, points, offsets, *lengths, settled=settled)


def is_free_form(transform: Transform) -> bool:
    """Whether `transform` has a field fitted to the images, which can make any two agree."""
    parts = (part.forward if isinstance(part, Inverse) else part for part in transform.parts)
    fields = (part for part in parts if isinstance(part, DisplacementField | VelocityField))
    return any(not isinstance(field, LocalCorrection) for field in fields)


def _spacing(scene: Scene) -> float:
    if scene.grid.ndim == 3:
        return scene.spacing_for(36**3)
    if kind_of(scene.pair) == "two stains":  # neighbouring sections share no fine detail
        return scene.spacing_for(150**2)
    return float(np.clip(2 * scene.finest, scene.spacing_for(400**2), scene.spacing_for(128**2)))


def _regional_offsets(regions: BlockScores) -> np.ndarray:
    shifts, every = regions.best_shifts(), regions.shifts
    scores = regions.scores.flatten(1).numpy(force=True)
    rival = (scores * (_squared_gaps(shifts, every) > _APART**2)).max(axis=1)
    lengths = np.linalg.norm(shifts @ regions.grid.affine[:-1, :-1].T, axis=1)
    return np.where(scores.max(axis=1) > _CLEAR * rival + 1e-4, lengths, np.nan)


def _settled_share(regions: BlockScores) -> float:
    scores = regions.scores.flatten(1)
    in_place = scores[:, scores.shape[1] // 2]
    return float((in_place > 0.9 * scores.amax(dim=1)).float().mean())


def _squared_gaps(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # Importing scipy's cdist takes longer than registering a small pair.
    return (rows**2).sum(axis=1)[:, None] - 2 * rows @ columns.T + (columns**2).sum(axis=1)


def _joint_offsets(blocks: BlockScores) -> np.ndarray:
    """Fit one pose to all blocks. It speaks for those round which it scores well above chance."""
    ndim, objective = blocks.grid.ndim, blocks.objective()
    steps = blocks.shifts[(blocks.shifts % 2 == 0).all(axis=1)]
    shifted = matrices.homogeneous(
        np.tile(np.eye(ndim), (len(steps), 1, 1)), steps @ blocks.grid.affine[:-1, :-1].T
    )
    likeliest = objective.evaluate(shifted)[0].topk(3).indices.numpy(force=True)
    model: LinearModel = "affine" if ndim == 2 else "rigid"
    poses, scores = summit(climb_poses(objective, shifted[likeliest], model, 10, 0.05))
    shifts = (
        blocks.grid.world_to_index(matrices.apply(poses[scores.argmax()], blocks.points))
        - blocks.centres
    )
    # Each block's score there, in standard errors. Blocks that overlap share one witness's weight.
    witnesses = len(np.unique(blocks.centres // (2 * _RADIUS[ndim] + 1), axis=0))
    votes = (
        blocks.at(shifts) / float(blocks.scores.std() + 1e-20) * np.sqrt(witnesses / len(shifts))
    )
    near = np.exp(-0.5 * _squared_gaps(blocks.centres, blocks.centres) / (1.5 * _REGION[ndim]) ** 2)
    overall, local = votes.sum() / np.sqrt(len(votes)), near @ votes / np.linalg.norm(near, axis=1)
    lengths = np.linalg.norm(shifts @ blocks.grid.affine[:-1, :-1].T, axis=1)
    return np.where((overall > _SIGNIFICANT[ndim]) & (local > _SIGNIFICANT_NEARBY), lengths, np.nan)
