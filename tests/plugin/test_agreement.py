"""What is on screen, the exported image, mapped points and the ITK transform all agree."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import napari_reg as nr
from napari_reg.geometry import matrices


def spots(grid, centres, radius):
    distance = np.linalg.norm(grid.points()[..., None, :] - centres, axis=-1)
    return (200 * np.exp(-0.5 * (distance / radius) ** 2).sum(axis=-1)).astype(np.float32)


def oblique(shape, spacing, degrees, centre):
    linear = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * spacing
    affine = matrices.homogeneous(linear, centre - linear @ (np.array(shape) - 1) / 2)
    return nr.Grid(shape, affine, "mm", "ras")


def volumes():
    fixed = oblique((40, 50, 26), (-1.2, 1.0, 1.8), (25, -15, 40), (10, -20, 30))
    moving = oblique((44, 60, 50), (1.5, -1.1, 1.3), (-20, 70, 10), (12, -18, 27))
    truth = nr.Affine.similarity((6, -9, 12), 1.05, (3, 1, -2), fixed.centre)
    return fixed, moving, truth, ".nii.gz"


def pictures():
    fixed = nr.Grid.upright((90, 120), (0.5, 0.5), unit="um")
    moving = nr.Grid.upright((260, 230), (0.3, 0.3), unit="um")
    truth = nr.Affine.similarity(35, 1.0, moving.centre - fixed.centre, fixed.centre)
    return fixed, moving, truth, ".tif"


@pytest.mark.parametrize("case", [volumes, pictures])
def test_screen_export_points_and_itk_agree(user, tmp_path, case):
    fixed_grid, moving_grid, truth, suffix = case()
    ndim, shape = fixed_grid.ndim, np.array(fixed_grid.shape)
    shares = np.array([*itertools.product((0.28, 0.7), repeat=ndim), (0.5,) * ndim])
    index = np.round(shares * shape)
    fixed_points = fixed_grid.index_to_world(index)
    moving_points = truth(fixed_points)
    moving_points[-1] += 1.5  # so that the transform is not linear
    files = {side: tmp_path / (side + suffix) for side in ("fixed", "moving")}
    nr.write_image(nr.Image(spots(fixed_grid, fixed_points, 2.5), fixed_grid), files["fixed"])
    nr.write_image(nr.Image(spots(moving_grid, moving_points, 2.5), moving_grid), files["moving"])
    nr.write_landmarks(nr.Landmarks(fixed_points, moving_points), tmp_path / "pairs.csv")

    dock = user.dock
    for side, path in files.items():
        user.pick_file(dock.pair.open_buttons[side], path)
    user.pick_file(dock.landmarks.load, tmp_path / "pairs.csv")
    user.choose(dock.registering.preset, "landmarks")
    user.click(dock.registering.go)
    user.pick_file(dock.export.save, tmp_path / "out")

    result = nr.load_result(tmp_path / "out")
    np.testing.assert_allclose(result.transform(fixed_points), moving_points, atol=1e-3)
    exported = nr.read_image(next((tmp_path / "out").glob(f"*{suffix}")))
    assert exported.grid.matches(fixed_grid)
    assert (exported.data[tuple(index.astype(int).T)] > 175).all()

    def for_itk(path, grid):
        image = sitk.ReadImage(path)
        if ndim == 2:
            image.SetSpacing((grid.spacing / 1000).tolist())
        return image

    by_itk = sitk.Resample(
        for_itk(files["moving"], moving_grid),
        for_itk(files["fixed"], fixed_grid),
        sitk.ReadTransform(str(tmp_path / "out" / "transform_itk.h5")),
    )
    by_itk = sitk.GetArrayFromImage(by_itk)
    np.testing.assert_allclose(by_itk.T if ndim == 3 else by_itk, exported.data, atol=3)

    # Each overlay pixel is compared with the exported one that napari has under it.
    viewer, fixed_layer = user.viewer, dock.pairing.layer("fixed")
    exported_layer = viewer.open(exported.path, plugin="napari-reg")[0]
    exported_layer.visible = False
    for layer in (fixed_layer, dock.pairing.layer("moving")):
        layer.contrast_limits_range, layer.contrast_limits = (0, 300), (0, 255)
    user.choose(dock.check.blend, "Two colours")
    for order in [(0, 1), (1, 0)] if ndim == 2 else [(0, 1, 2), (1, 0, 2), (2, 1, 0)]:
        viewer.dims.order = order
        user.wait()
        user.click_row(len(index) - 1)
        overlay = viewer.layers["Overlay"]
        pixels = np.argwhere(np.ones(overlay.data.shape[:2]))[::3]
        world = np.tile(viewer.dims.point, (len(pixels), 1))
        # napari lays the first axis of a 2D layer along whichever shown axis its own is sorted to.
        own = np.argsort([order.index(ndim - 2), order.index(ndim - 1)])
        world[:, list(order[-2:])] = (pixels * overlay.scale + overlay.translate)[:, own]
        shown = overlay.data[tuple(pixels.T)]
        for layer, channel in ((exported_layer, 0), (fixed_layer, 1)):
            at = np.rint((world - layer.translate) / layer.scale).astype(int)
            assert layer.data[tuple(at.T)].max() > 150
            np.testing.assert_allclose(shown[:, channel], layer.data[tuple(at.T)], atol=4)

        # And on the screen itself, the spot that was visited is white and in the middle.
        viewer.layers["Landmarks"].visible = False
        screen = viewer.screenshot(canvas_only=True, flash=False)
        assert screen[len(screen) // 2, screen.shape[1] // 2, :3].min() > 170
