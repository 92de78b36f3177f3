"""Simulated inputs with their truth, written to files.

A pair is `fixed` and `moving`, with `transform` and the points in `truth`. Rasters have no pixel
size, so that every tool reads them in one unit.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import numpy as np

import napari_reg as nr

CROP = 96  # pixels a side, in the middle of an image, by which a copy of it is judged


def middle(pixels: np.ndarray, ndim: int) -> np.ndarray:
    box = (slice(max(size - CROP, 0) // 2, (size + CROP) // 2) for size in pixels.shape[:ndim])
    return np.asarray(pixels[tuple(box)])


def core(folder: Path, pixels: int, seed: int) -> None:
    """SHG and H&E, a few degrees apart, which a local optimiser can also solve."""
    _save_core(folder, _square(pixels), seed, _nudge(_square(pixels), seed, 4))


def turned_core(folder: Path, pixels: int, seed: int) -> None:
    _save_core(folder, _square(pixels), seed, _nudge(_square(pixels), seed, 180))


def study(folder: Path, pairs: int, seed: int) -> None:
    """Two folders of cores. Growing one takes longer than aligning it, so four are copied round."""
    for number in range(min(pairs, 4)):
        (folder / str(number)).mkdir()
        core(folder / str(number), 512**2, seed + number)
    for side in ("fixed", "moving"):
        (folder / side).mkdir()
        for number in range(pairs):
            shutil.copy(folder / f"{number % 4}/{side}.tif", folder / side / f"core{number:04}.tif")


def landmarks(folder: Path, count: int, seed: int) -> None:
    bend, points = _bent_core(folder, count, seed)
    nr.write_landmarks(nr.Landmarks(points, bend(points), roles="fit"), folder / "pairs.csv")
    np.save(folder / "sites.npy", [points, bend(points)])


def points(folder: Path, count: int, seed: int) -> None:
    bend, homes = _bent_core(folder, count, seed)
    np.save(folder / "homes.npy", homes)
    np.savetxt(folder / "points.csv", bend(homes), "%.3f", ",", header="x,y", comments="")


def outlines(folder: Path, count: int, seed: int) -> None:
    """QuPath's cells, with 32 sides and a class. Its whole numbers are pixels' corners."""
    bend, centres = _bent_core(folder, count, seed)
    angles = np.linspace(0, 2 * np.pi, 33)
    homes = (centres[:, None] + 2 * np.stack([np.cos(angles), np.sin(angles)], 1)).reshape(-1, 2)
    np.save(folder / "homes.npy", homes[::33])
    properties = {"objectType": "cell", "classification": {"name": "Tumor", "color": [200, 0, 0]}}
    cells = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": properties,
        }
        for ring in (bend(homes) + 0.5).reshape(-1, 33, 2).round(2).tolist()
    ]
    (folder / "cells.geojson").write_text(json.dumps(cells))


def sections(folder: Path, pixels: int, seed: int) -> None:
    """Two stains of one section, turned and bent."""
    _save_sections(folder, pixels, seed, ".jpg")


def slides(folder: Path, pixels: int, seed: int) -> None:
    """The same as JPEG pyramids, and as thumbnails for a peer that cannot hold them."""
    from PIL import Image

    _save_sections(folder, pixels, seed, ".ome.tif")
    pair = [nr.read_image(folder / f"{side}.ome.tif") for side in ("fixed", "moving")]
    for side, image in zip(("fixed", "moving"), pair):
        level = [level for level in (image.data, *image.levels) if level.shape[0] >= 700][-1]
        Image.fromarray(np.asarray(level)).resize((700, 700)).save(folder / f"small-{side}.jpg")
    warped = nr.resample(pair[1], nr.read_transform(folder / "transform.npz"), onto=pair[0].grid)
    np.save(folder / "warped.npy", middle(warped.data, 2))
    np.save(folder / "original.npy", middle(pair[1].data, 2))


def sweep(folder: Path, voxels: int, seed: int) -> None:
    """Ultrasound and MRI, resampled from the sample, whose sweep has 1.4 million voxels."""
    from napari_reg.samples import mri_us

    sample = mri_us(seed)
    zoom = np.cbrt(voxels / sample.fixed.grid.size)
    pair = [
        _seen(image, nr.Affine.identity(3), image.grid.resized(shape.round().astype(int)))
        for image in (sample.fixed, sample.moving)
        for shape in [zoom * np.array(image.grid.shape)]
    ]
    _save(folder, *pair, sample.truth, sample.landmarks.fixed, ".nii.gz")


def brains(folder: Path, voxels: int, seed: int) -> None:
    """With a vector for every voxel, as ANTs saves a warp, and up to 27 labels of white matter."""
    from napari_reg.samples.brains import brains

    sample = brains(3, np.cbrt(160 * 224 * 192 / voxels), seed)
    pair = [image.replace(data=image.data.astype("i2")) for image in (sample.fixed, sample.moving)]
    _save(folder, *pair, sample.truth, sample.landmarks.fixed, ".nii.gz", ".nii.gz")
    shape = pair[0].grid.shape
    thirds = [3 * own // size for own, size in zip(np.indices(shape, sparse=True), shape)]
    for side, image in zip(("fixed", "moving"), pair):
        labels = (image.data > 550) * (1 + 9 * thirds[0] + 3 * thirds[1] + thirds[2])
        labels = image.replace(data=labels.astype("u1"), is_label=True)
        nr.write_image(labels, folder / f"{side}-labels.nii.gz")
    np.save(folder / "warped.npy", middle(pair[0].data, 3))
    np.save(folder / "original.npy", middle(pair[1].data, 3))


def chest(folder: Path, voxels: int, seed: int) -> None:
    """A body with two lungs full of vessels, in Hounsfield units, before and after a breath."""
    from scipy import ndimage

    random, extent = np.random.default_rng(seed), np.array([320, 240, 280])
    spacing = np.cbrt(extent.prod() / voxels)
    affine = np.diag([spacing] * 3 + [1])
    affine[:3, 3] = -extent / 2
    grid = nr.Grid(tuple(np.round(extent / spacing).astype(int)), affine, "mm", "ras")
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    in_lung = ((abs(x) - 68) / 55) ** 2 + (y / 75) ** 2 + (z / 115) ** 2
    noise = ndimage.gaussian_filter(random.normal(size=(2, *grid.shape)), (0, *[7 / spacing] * 3))
    vessels = np.exp(-((noise / noise.std() / 0.4) ** 2).sum(axis=0))  # where both are near zero
    body = np.where((x / 148) ** 2 + (y / 105) ** 2 < 1, 40 + 100 * vessels, -1000)
    values = ndimage.gaussian_filter(np.where(in_lung < 1, 900 * vessels - 880, body), 0.6)
    moving = nr.Image(values.astype("i2"), grid)
    breath = nr.Affine(np.diag([1, 1.02, 1.06, 1])) @ _bend(grid, random, 4)
    places = random.choice(grid.points()[in_lung < 0.7], 50)
    _save(folder, _seen(moving, breath, grid, -1000), moving, breath, places, ".nii.gz")


def slices(folder: Path, count: int, seed: int) -> None:
    """Pairs of brain slices with landmarks in `pairs.csv`, and the fixed ones in a folder."""
    from napari_reg.samples.brains import brains

    rows = ["fixed,moving,landmarks"]
    for number in range(count):
        sample = brains(2, 2.0, seed + number)
        names = f"fixed/{number}.tif", f"moving/{number}.tif", f"moving/{number}.csv"
        ends = []
        for side, name in zip(("fixed", "moving"), names):
            image = getattr(sample, side)
            nr.write_image(nr.Image(image.data.T.copy()), folder / name)
            ends.append(image.grid.world_to_index(getattr(sample.landmarks, side)))
        nr.write_landmarks(nr.Landmarks(*ends), folder / names[2])
        rows.append(",".join(names))
    (folder / "pairs.csv").write_text("\n".join(rows))


def animal(folder: Path, count: int, seed: int) -> None:
    """Points on its skin, and others in another pose. The truth is for the first 1,000."""
    from napari_reg.samples.creature import Creature

    creature, random = Creature.of(3), np.random.default_rng(seed)
    fixed, other = creature.skin(count, random), creature.skin(count, random)
    for side, cloud in (("fixed", fixed), ("moving", creature.posed(other, seed, 20))):
        nr.write_shape(nr.Shape(cloud), folder / f"{side}.ply")
    np.save(folder / "truth.npy", [fixed[:1000], creature.posed(fixed[:1000], seed, 20)])


def _square(pixels: int) -> nr.Grid:
    return nr.Grid.upright([round(pixels**0.5)] * 2)


def _nudge(grid: nr.Grid, seed: int, degrees: float) -> nr.Transform:
    turn, *shift = np.random.default_rng(seed).uniform(-1, 1, 3)
    return nr.Affine.similarity(degrees * turn, 1, 0.02 * grid.extent * shift, grid.centre)


def _bend(grid: nr.Grid, random: np.random.Generator, mean_length: float) -> nr.Transform:
    from scipy import ndimage

    lattice = grid.resized([48] * grid.ndim)
    noise = random.normal(size=(grid.ndim, *lattice.shape))
    vectors = ndimage.gaussian_filter(noise, (0, *[5] * grid.ndim), mode="wrap")
    vectors *= mean_length / np.linalg.norm(vectors, axis=0).mean()
    return nr.DisplacementField(lattice, vectors)


def _bent_core(folder: Path, count: int, seed: int) -> tuple[nr.Transform, np.ndarray]:
    """Save a core of 512 px, and return its bend and `count` places in the fixed image."""
    grid, random = _square(512**2), np.random.default_rng(seed)
    bend = _bend(grid, random, 5)
    _save_core(folder, grid, seed, bend)
    np.save(folder / "field.npy", np.moveaxis(bend(grid.points()) - grid.points(), -1, 0))
    return bend, random.uniform(20, 492, (count, 2))


def _seen(
    image: nr.Image, transform: nr.Transform, grid: nr.Grid, fill: float | None = None
) -> nr.Image:
    return nr.resample(image, transform, onto=grid, fill=fill).replace(mask=None)


def _save_core(folder: Path, grid: nr.Grid, seed: int, truth: nr.Transform) -> None:
    """The sample's SHG has 512 px, so a larger one has more pixels but no more detail."""
    from napari_reg.samples import shg_bf

    sample = shg_bf(seed)
    matrix = sample.fixed.grid.resized(grid.shape).affine @ grid.inverse_affine
    to_sample = nr.Affine(matrix)
    fixed = _seen(sample.fixed, to_sample, grid)
    moving = _seen(
        sample.moving, sample.truth.with_units(None, None) @ to_sample @ truth.inverse(), grid
    )
    _save(folder, fixed, moving, truth, to_sample.inverse()(sample.landmarks.fixed), ".tif")


def _save_sections(folder: Path, pixels: int, seed: int, suffix: str) -> None:
    """The simulation's moving slide is the fixed one here, so that the truth needs no inverse."""
    from napari_reg.samples.slide import slide_pair

    grid = _square(pixels)
    pair = slide_pair(grid.shape[0], seed, degrees=4)
    to_world = nr.Affine(pair.fixed.grid.affine @ grid.inverse_affine)
    truth = to_world.inverse() @ pair.to_fixed @ to_world
    places = np.random.default_rng(seed).uniform(0.27, 0.73, (200, 2)) * grid.extent
    images = (image.replace(grid=grid) for image in (pair.moving, pair.fixed))
    _save(folder, *images, truth, places, suffix)


def _save(
    folder: Path,
    fixed: nr.Image,
    moving: nr.Image,
    truth: nr.Transform,
    places: np.ndarray,
    suffix: str,
    transform_suffix: str = ".npz",
) -> None:
    for side, image in (("fixed", fixed), ("moving", moving)):
        nr.write_image(image, folder / f"{side}{suffix}")
    nr.write_transform(truth, folder / f"transform{transform_suffix}", fixed, moving)
    np.save(folder / "truth.npy", [places, truth(places)])
    units = {"fixed_unit": fixed.grid.unit, "moving_unit": moving.grid.unit}
    checks = nr.Landmarks(places, truth(places), **units)
    nr.write_landmarks(checks, folder / "checks.csv", fixed=fixed, moving=moving)
