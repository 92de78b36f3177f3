"""Between layers and images. These need no window."""

import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import yaml
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes, Surface
from npe2 import PluginManager
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg import io
from napari_reg.geometry import matrices
from napari_reg.plugin import reader
from napari_reg.plugin.layers.applying import carried
from napari_reg.plugin.layers.masking import MaskChoice, mask_on
from napari_reg.plugin.layers.showing import layer_data
from napari_reg.plugin.layers.taking import Choice, first_choice, take
from napari_reg.plugin.sections.pair import typed_sizes
from napari_reg.workspace.carrying import Carrier


@pytest.fixture(autouse=True, scope="module")
def readers():
    """napari looks for its plugins only when it opens a window."""
    PluginManager.instance().discover()


def taken(layer):
    return take(layer, first_choice(layer, (0,) * layer.ndim))


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_the_manifest_lists_every_format():
    manifest = yaml.safe_load((Path(nr.__file__).parent / "napari.yaml").read_text())
    patterns = manifest["contributions"]["readers"][0]["filename_patterns"]
    assert set(patterns) >= {f"*{suffix}" for suffix in io.IMAGE_SUFFIXES}


def test_the_dock_and_reader_import_without_torch():
    code = "import sys, napari_reg.plugin.dock; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("seed", range(6))
def test_an_oblique_volume_faces_the_user_and_keeps_its_true_place(tmp_path, seed):
    linear = Rotation.random(rng=seed).as_matrix() * (0.8, -1.1, 2.0)
    affine = matrices.homogeneous(linear, (5, -7, 9))
    nibabel.save(nibabel.Nifti1Image(noise(6, 7, 8), affine), tmp_path / "head.nii.gz")
    (layer,) = ViewerModel().open(tmp_path / "head.nii.gz", plugin="napari-reg")
    own = taken(layer)
    np.testing.assert_allclose(own.image.grid.affine, affine, atol=1e-5)
    world = matrices.apply(own.to_world, layer.data_to_world((1, 2, 3)))
    index = own.image.grid.world_to_index(world).round().astype(int)
    assert layer.data[1, 2, 3] == noise(6, 7, 8)[tuple(index)]
    superior, posterior, left = own.to_world[:3, :3].T
    assert min(superior[2], -posterior[1], -left[0]) > 0.3


def test_label_files_open_as_labels_and_scans_as_images(tmp_path):
    blocks = np.kron(np.arange(8.0).reshape(2, 2, 2), np.ones((5, 5, 5)))
    kinds = {"tumour": (blocks, "labels"), "scan": ((noise(9, 9, 9) * 50).round(), "image")}
    for name, (data, kind) in kinds.items():
        nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), tmp_path / f"{name}.nii")
        ((pixels, _, found),) = reader.read(tmp_path / f"{name}.nii")
        assert (found, set(np.unique(pixels))) == (kind, set(np.unique(data)))


def test_a_layers_whole_placement_is_honoured():
    affine = matrices.homogeneous([[1, 0.2], [0, 1]], (3, 4))
    layer = Image(
        noise(9, 12), scale=(2, 3), translate=(5, 6), rotate=30, affine=affine, units="nm"
    )
    grid = taken(layer).image.grid
    assert grid.unit == "um"
    expected = np.array(layer.data_to_world((4, 7)))[::-1] / 1000
    np.testing.assert_allclose(grid.index_to_world((4, 7)), expected)


@pytest.mark.parametrize(
    ("placed", "unit", "spacing"),
    [
        ({"scale": (0.5, 0.5)}, "px", (1, 1)),
        ({"rotate": 20}, "px", (1, 1)),
        ({"scale": (0.5, 2)}, "um", (0.5, 2)),
        ({"scale": (0.5, 0.5), "translate": (9, 4)}, "um", (0.5, 0.5)),
    ],
)
def test_px_means_pixels_whatever_the_scale(placed, unit, spacing):
    ours = Layer.create(*layer_data(nr.Image(noise(9, 12))))
    for name, value in placed.items():
        setattr(ours, name, value)
    for own in map(taken, (ours, Image(noise(9, 12), **placed))):
        assert (own.image.grid.unit, own.has_assumed_unit) == (unit, unit == "um")
        np.testing.assert_allclose(own.image.grid.spacing, spacing)
        world = matrices.apply(own.to_world, own.layer.data_to_world((4, 7)))
        np.testing.assert_allclose(own.image.grid.world_to_index(world), (4, 7))


def test_the_pixel_size_that_naparis_reader_drops_is_fetched(tmp_path):
    metadata = {"axes": "YX", "PhysicalSizeX": 0.4, "PhysicalSizeY": 0.6}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(9, 12), metadata=metadata)
    (layer,) = ViewerModel().open(tmp_path / "a.ome.tif", plugin="napari")
    np.testing.assert_allclose(taken(layer).image.grid.spacing, (0.6, 0.4))


def test_a_files_channel_and_time_point_are_chosen(tmp_path):
    stack = noise(3, 2, 9, 12)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    layer = Layer.create(*reader.read(tmp_path / "a.tif")[0])
    assert taken(layer).image.channels == 2
    np.testing.assert_array_equal(take(layer, Choice(2, (1,), time=2)).image.data, stack[2, 1])


def test_shapes_and_coarse_labels_mask_a_scaled_layer():
    own = taken(Image(noise(100, 100), scale=(2, 2), translate=(50, 0)))
    circle = Shapes([[(150, 100), (40, 40)]], shape_type="ellipse")
    mask = mask_on(own, MaskChoice(circle, leaves_out=False))
    assert mask.sum() == pytest.approx(np.pi * 20**2, rel=0.03)
    np.testing.assert_allclose(np.argwhere(mask).mean(axis=0), (50, 50), atol=0.1)

    paint = np.zeros((30, 30), np.uint8)
    paint[15, 10] = 3
    mask = mask_on(own, MaskChoice(Labels(paint, scale=(10, 10)), leaves_out=True))
    np.testing.assert_allclose(np.argwhere(~mask).mean(axis=0), (50, 50))
    with pytest.raises(nr.InputError, match="marks nothing"):
        mask_on(own, MaskChoice(Labels(0 * paint), leaves_out=False))
    with pytest.raises(nr.InputError, match="marks nothing"):
        mask_on(own, MaskChoice(Labels(paint, translate=(900, 0)), leaves_out=True))
    assert mask_on(own, MaskChoice(Labels(0 * paint), leaves_out=True)) is None


@pytest.mark.parametrize("source", ["fixed", "moving"])
def test_every_kind_of_layer_lands_on_the_same_place(source):
    placements = {
        "fixed": {"scale": (2, 2), "translate": (10, 20), "units": "um"},
        "moving": {"scale": (1.5, 1), "rotate": 10, "units": "um"},
    }
    sides = {
        "fixed": taken(Image(noise(70, 70), **placements["fixed"])),
        "moving": taken(Image(noise(120, 160), **placements["moving"])),
    }
    knots = np.array([(30, 20), (150, 20), (30, 140), (150, 140), (90, 80)], float)
    transform = nr.ThinPlateSpline(knots, knots + np.array([(-8, 5)] * 4 + [(0, 12)]))
    pair, own = nr.Pair(sides["fixed"].image, sides["moving"].image), placements[source]
    here, there = sides.pop(source), sides.popitem()[1]
    carrier, spot = Carrier(pair, transform, source), np.array(here.image.grid.shape) // 2
    start = np.array(here.layer.data_to_world(spot))[::-1]
    expected = (transform if source == "fixed" else transform.inverse())(start)[::-1]

    def carry(layer):
        return Layer.create(*carried(layer, carrier, here, there))

    blob = np.zeros(here.image.grid.shape, np.uint8)
    blob[tuple(slice(at - 3, at + 4) for at in spot)] = 9
    for layer in (Image(blob, **own), Labels(blob, **own)):
        found = carry(layer)
        assert found.data.shape == there.layer.data.shape
        middle = np.argwhere(found.data > 4).mean(axis=0)
        np.testing.assert_allclose(found.data_to_world(middle), expected, atol=1)

    triangle = spot + np.array([(0, 0), (0, 20), (20, 0)])
    points = carry(Points(triangle, features={"kind": list("abc")}, **own))
    shapes = carry(Shapes([triangle], shape_type="polygon", **own))
    surface = carry(Surface((triangle, np.array([[0, 1, 2]])), **own))
    for layer, first in (
        (points, points.data),
        (shapes, shapes.data[0]),
        (surface, surface.vertices),
    ):
        np.testing.assert_allclose(layer.data_to_world(first[0]), expected, atol=1e-3)
    assert list(points.features["kind"]) == list("abc")
    assert len(shapes.data[0]) > 12  # its edges bend


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("0.5", (0.5, 0.5)),
        ("0,5", (0.5, 0.5)),
        ("0.5, 2", (0.5, 2)),
        ("0,5 x 2", (0.5, 2)),
        (" ", ()),
        *((bad, None) for bad in ("0", "-1", "nan", "inf", "1 2 3", "big")),
    ],
)
def test_pixel_sizes_are_read_as_people_type_them(text, sizes):
    assert typed_sizes(text, 2) == sizes
