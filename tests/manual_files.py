"""Small simulated files, under the names that the manual's examples use."""

import json
import shutil
from pathlib import Path

import numpy as np
import tifffile
import trimesh

import napari_reg as nr
from napari_reg import samples
from napari_reg.samples.brains import brains
from napari_reg.samples.slide import slide_pair

CORES = "core-1", "core-2", "core-3"


def write_all():
    """Fill the current folder."""
    for write in (_one_core, _study, _series, _slides, _brains, _ultrasound, _learn2reg, _shapes):
        write()


def _one_core():
    sample = samples.shg_bf()
    shg, he, pairs = _halved(sample.fixed), _halved(sample.moving), sample.landmarks
    nr.write_image(shg, "shg.tif")
    nr.write_image(he, "he.tif")
    nr.write_landmarks(pairs, "landmarks.csv")
    nr.write_landmarks(pairs, "bigwarp.csv", fixed=shg, moving=he, format="bigwarp")
    nr.write_points(pairs.fixed, "cells.csv", shg)
    nr.write_transform(sample.truth, "affine.tfm", shg, he)

    labels = _labels(he.replace(data=255 - he.data[..., 1]))
    nr.write_image(labels, "he-labels.tif")
    nr.write_image(labels, "cells.tif")
    nr.write_image(nr.resample(labels, sample.truth, onto=shg.grid), "shg-labels.tif")
    outline = {"type": "Polygon", "coordinates": [[[90, 90], [160, 100], [120, 170], [90, 90]]]}
    features = [{"type": "Feature", "geometry": outline, "properties": {"name": "Tumour"}}]
    for name in ("tumour.geojson", "he.geojson"):
        Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features}))

    nr.register(nr.read_image("shg.tif"), nr.read_image("he.tif")).save("result")


def _study():
    for core in CORES:
        _copy("shg.tif", f"SHG/{core}.tif")
        _copy("he.tif", f"HE/{core}.tif")
        _copy("affine.tfm", f"elastix-results/{core}.tfm")
    rows = [f"{core},SHG/{core}.tif,HE/{core}.tif,landmarks.csv" for core in CORES]
    _write_list("pairs.csv", "name,fixed,moving,landmarks", rows)
    nr.register_batch("pairs.csv", "results", "shg-bf")


def _series():
    """Three rounds of one section, each shifted further, and the cell centres of two."""
    he = nr.read_image("he.tif")
    frames = [np.roll(he.data, 4 * number, axis=1) for number in range(3)]
    for number, frame in enumerate(frames, 1):
        nr.write_image(he.replace(data=frame), f"round{number}.tif")
        _copy(f"round{number}.tif", f"sections/{number}.tif")
    tifffile.imwrite("film.tif", np.array(frames)[..., 1], imagej=True, metadata={"axes": "TYX"})
    cells = np.random.default_rng(0).uniform(40, 300, (200, 2))
    for number in (1, 2):
        shifted = he.grid.index_to_world(cells + np.array([0, 4 * (number - 1)]))
        nr.write_points(shifted, f"cells-{number}.csv", he)


def _slides():
    pair = slide_pair(768)
    for name, slide in (("he.svs", pair.fixed), ("ki67.svs", pair.moving)):
        description = "Aperio Image Library\n|MPP = 0.5"
        tifffile.imwrite(name, slide.data[:], tile=(256, 256), description=description)


def _brains():
    sample = brains(spacing=5)
    a, b = sample.fixed, sample.moving
    for name, image in (("a", a), ("b", b)):
        nr.write_image(image, f"{name}.nii.gz")
        nr.write_image(_labels(image), f"{name}-labels.nii.gz")
    shift = nr.Affine.translation([1, -1, 0.5])
    nr.write_transform(shift, "flirt.mat", a, b, "fsl")
    nr.write_transform(shift, "out0GenericAffine.mat", a, b)
    nr.write_transform(shift.inverse() @ sample.truth, "out1Warp.nii.gz", a, b)

    Path("scans").mkdir()
    Path("slices").mkdir()
    rows = []
    for seed in range(3):
        sample = brains(ndim=2, spacing=3, seed=seed)
        nr.write_image(sample.fixed, f"scans/{seed}.nii.gz")
        images = sample.fixed, sample.moving, _labels(sample.fixed), _labels(sample.moving)
        names = [f"slices/{seed}-{number}.nii.gz" for number in range(4)]
        for image, name in zip(images, names):
            nr.write_image(image, name)
        rows.append(",".join(names))
    _write_list("brains.csv", "fixed,moving,fixed_labels,moving_labels", rows)


def _ultrasound():
    sample = samples.mri_us()
    us, mri = _halved(sample.fixed), _halved(sample.moving)
    nr.write_image(us, "us.nii.gz")
    nr.write_image(mri, "mri.nii.gz")
    nr.write_landmarks(sample.landmarks, "us.fcsv", "mri.mrk.json", fixed=us, moving=mri)


def _learn2reg():
    pair = {"fixed": "imagesTr/NLST_0001_0000.nii.gz", "moving": "imagesTr/NLST_0001_0001.nii.gz"}
    for name, path in zip("ab", pair.values()):
        _copy(f"{name}.nii.gz", f"NLST/{path}")
        _copy(f"{name}-labels.nii.gz", f"NLST/{path.replace('images', 'labels')}")
    Path("NLST/NLST_dataset.json").write_text(json.dumps({"registration_val": [pair]}))
    Path("submission").mkdir()
    np.savez("submission/disp_0001_0001.npz", np.zeros((*nr.read_image("a.nii.gz").grid.shape, 3)))


def _shapes():
    pebble = trimesh.convex.convex_hull(np.random.default_rng(1).normal(size=(40, 3)) * (3, 2, 1))
    pebble.export("fixed.ply")
    pebble.apply_transform(nr.Affine.similarity((100, -60, 40), shift=5).matrix).export(
        "moving.stl"
    )


def _halved(image):
    data = image.data[(slice(None, None, 2),) * image.ndim]
    return image.replace(data=data, grid=image.grid.sublattice(data.shape[: image.ndim], 0, 2))


def _labels(image):
    classes = np.digitize(image.data / image.data.max(), [0.3, 0.75]).astype(np.uint8)
    return nr.Image(classes, image.grid, is_label=True)


def _copy(source, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _write_list(name, header, rows):
    Path(name).write_text("\n".join([header, *rows, ""]))
