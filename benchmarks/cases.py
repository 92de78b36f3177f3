"""The real pairs with their ground truth, and harder versions simulated from them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from peers import PointMap
from scipy import ndimage

import napari_reg as nr
from napari_reg.quality import dice

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Case:
    fixed: nr.Image
    moving: nr.Image
    landmarks: nr.Landmarks | None = None
    labels: tuple[nr.Image, nr.Image] | None = None

    def errors(self, transform: PointMap) -> np.ndarray:
        """Return the distance at each landmark, in the moving image's units."""
        return np.linalg.norm(transform(self.landmarks.fixed) - self.landmarks.moving, axis=1)

    def fixed_errors(self, transform: nr.Transform) -> np.ndarray:
        """Return the same in the fixed image's units, which rescaling does not change."""
        back = transform.inverse()(self.landmarks.moving)
        return np.linalg.norm(back - self.landmarks.fixed, axis=1)

    def dice(self, transform: PointMap) -> float:
        """Return the mean Dice over the labels that both images have, by nearest neighbour."""
        fixed, moving = self.labels
        index = moving.grid.world_to_index(transform(fixed.grid.points().reshape(-1, fixed.ndim)))
        warped = ndimage.map_coordinates(moving.data, index.T, order=0).reshape(fixed.grid.shape)
        overlaps = dice(fixed.data, warped)
        return np.mean([overlaps[label] for label in np.intersect1d(fixed.data, moving.data)[1:]])


def read_cases(name: str) -> Iterator[Case]:
    folder = DATA / name
    with (folder / "pairs.csv").open() as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        case = Case(nr.read_image(folder / row["fixed"]), nr.read_image(folder / row["moving"]))
        if "landmarks" in row:
            yield replace(case, landmarks=nr.read_landmarks(folder / row["landmarks"]))
        else:
            paths = folder / row["fixed_labels"], folder / row["moving_labels"]
            yield replace(case, labels=tuple(nr.read_image(p, is_label=True) for p in paths))


def rescaled(case: Case, random: np.random.Generator) -> Case:
    """By a factor from 0.5 to 2, with no pixel size to tell."""
    scale, moving = 2 ** random.uniform(-1, 1), case.moving
    blur = 0.4 / scale if scale < 0.8 else 0
    smooth = moving.replace(data=ndimage.gaussian_filter(moving.data, (blur, blur, 0)))
    shape = np.multiply(moving.grid.shape, scale).astype(int)
    return _seen_through(replace(case, moving=smooth), nr.Affine.similarity(0, 1 / scale), shape)


def cropped(case: Case, random: np.random.Generator) -> Case:
    """To half of the area, anywhere: a strip or a smaller square."""
    whole = np.array(case.moving.grid.shape)
    sides = random.permutation([1, 0.5]) if random.random() < 0.5 else np.sqrt([0.5, 0.5])
    shape = (whole * sides).astype(int)
    corner = (random.random(2) * (whole - shape)).astype(int)
    case = _seen_through(case, nr.Affine.translation(corner[::-1]), shape)
    inside = case.moving.grid.contains(case.landmarks.moving)
    return replace(case, landmarks=case.landmarks.subset(inside))


def bent(case: Case, random: np.random.Generator) -> Case:
    """By a smooth random field whose mean length is 10 px, or 4 mm in a volume."""
    ndim = case.moving.ndim
    grid = case.moving.grid.resized([48] * ndim)
    vectors = ndimage.gaussian_filter(random.normal(size=(ndim, *grid.shape)), (0, *[4.5] * ndim))
    vectors -= vectors.mean(axis=tuple(range(1, ndim + 1)), keepdims=True)
    vectors *= (10 if ndim == 2 else 4) / np.linalg.norm(vectors, axis=0).mean()
    field = nr.DisplacementField(grid, vectors)
    if ndim == 2:
        return _seen_through(case, field, case.moving.grid.shape)
    moving = nr.resample(case.moving, field, onto=case.moving.grid, fill=0).replace(mask=None)
    landmarks = replace(case.landmarks, moving=field.inverse()(case.landmarks.moving))
    return Case(case.fixed, moving, landmarks)


def turned(case: Case, random: np.random.Generator) -> Case:
    """By any angle, and mirrored half of the time."""
    grid = case.moving.grid
    side = int(np.hypot(*grid.shape))
    mirror = nr.Affine(np.diag([random.choice([-1.0, 1.0]), 1, 1]))
    turn = nr.Affine.similarity(random.uniform(0, 360), shift=grid.centre)
    return _seen_through(case, turn @ mirror @ nr.Affine.translation([-side / 2] * 2), (side, side))


def halved(case: Case, random: np.random.Generator) -> Case:
    """Half of the moving tissue is gone, and glass shows instead."""
    grid, angle = case.moving.grid, random.uniform(0, 2 * np.pi)
    across = np.array([np.cos(angle), np.sin(angle)])
    data = case.moving.data.copy()
    data[(grid.points() - grid.centre) @ across > 0] = np.percentile(data, 90, axis=(0, 1))
    kept = (case.landmarks.moving - grid.centre) @ across < 0
    return Case(case.fixed, nr.Image(data), case.landmarks.subset(kept))


def resected(case: Case, random: np.random.Generator) -> Case:
    """A dark cavity 24 mm wide with a bright wall, in the ultrasound among the landmarks."""
    centre = case.landmarks.fixed.mean(axis=0) + random.normal(0, 3, 3)
    distance = np.linalg.norm(case.fixed.grid.points() - centre, axis=-1)
    data = case.fixed.data
    typical, high = np.percentile(data[data > 0], (50, 99))
    low = random.rayleigh(0.1 * typical, data.shape)
    cut = np.select([data == 0, distance < 12, distance < 13.5], [0, low, high], data)
    return replace(case, fixed=case.fixed.replace(data=cut))


def header_moved(case: Case, motion: nr.Affine) -> Case:
    """The same voxels elsewhere in the world."""
    grid = replace(case.moving.grid, affine=motion.matrix @ case.moving.grid.affine)
    landmarks = case.landmarks and replace(case.landmarks, moving=motion(case.landmarks.moving))
    labels = case.labels and (case.labels[0], case.labels[1].replace(grid=grid))
    return Case(case.fixed, case.moving.replace(grid=grid), landmarks, labels)


def _seen_through(case: Case, new_to_old: nr.Transform, shape: tuple[int, ...]) -> Case:
    glass = np.percentile(case.moving.data, 90)
    pixels = nr.resample(case.moving, new_to_old, onto=nr.Grid.upright(shape), fill=round(glass))
    landmarks = replace(case.landmarks, moving=new_to_old.inverse()(case.landmarks.moving))
    return Case(case.fixed, nr.Image(pixels.data), landmarks)
