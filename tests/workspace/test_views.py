import dask.array as da
import numpy as np
import pytest

import napari_reg as nr
from napari_reg.samples import mri_us
from napari_reg.workspace import Workspace
from napari_reg.workspace.carrying import Carrier
from napari_reg.workspace.views.maps import FOLD, Deformation
from napari_reg.workspace.views.navigation import Navigator, Viewpoint
from napari_reg.workspace.views.picture import Source
from napari_reg.workspace.views.plane import Plane
from napari_reg.workspace.views.scene import BLENDS, Look, Painter, natural_blend


def whole(grid, shape=(60, 60)):
    return Viewpoint.of_whole(grid).plane(0, shape)


def test_the_jacobian_is_physical_and_a_mirror_is_no_fold():
    fixed = nr.Image(np.ones((40, 40)), spacing=(500, 250), unit="um")
    moving = nr.Image(np.ones((90, 90)), spacing=1, unit="mm")
    larger = nr.Affine([[-1.2e-3, 0, 40], [0, 1.1e-3, 1], [0, 0, 1]])
    shown = Deformation(nr.Pair(fixed, moving), larger, None).jacobian(whole(fixed.grid))
    np.testing.assert_allclose(shown.values[shown.measured], 1.32, rtol=1e-5)
    orange, folded = shown.legend.paint(np.array([1.32, -0.1]))
    assert orange[0] > orange[2]
    assert tuple(folded) == FOLD


def test_displacement_in_a_medical_volume_is_from_the_headers():
    volume = nr.Image(np.ones((20, 20, 20)), affine=np.eye(4))
    shift = nr.Affine.translation((3, 4, 0))
    deformation, plane = Deformation(nr.Pair(volume, volume), shift, None), whole(volume.grid)
    shown = deformation.magnitude(plane)
    np.testing.assert_allclose(shown.values[shown.measured], 5)
    tail, tip = deformation.arrows(plane)[0]
    np.testing.assert_allclose(tail - tip, (3, 4, 0))


@pytest.mark.parametrize(
    "look",
    [*map(Look, BLENDS), *(Look(extra=own) for own in ("grid", "arrows", "magnitude", "jacobian"))],
)
def test_views_cope_with_blank_and_missing_pixels(look):
    blank, holes = (
        nr.Image(np.zeros((30, 30), bool)),
        nr.Image(np.full((9, 9, 5), np.nan), spacing=(1, 1)),
    )
    painter, away = Painter(nr.Pair(blank, holes)), nr.Affine.translation((500, 0))
    scene = painter.scene("overlay", whole(blank.grid), away, look)
    assert not scene.pixels[..., :3].any()


def test_a_nan_pixel_is_shown_as_no_data_and_not_as_zero():
    data = np.tile(np.linspace(-1000, 100, 60), (60, 1))
    data[20:40, 20:40] = np.nan
    image = nr.Image(data)
    picture = Source(image).still(whole(image.grid))
    assert not picture.inside[22:38, 22:38].any()
    assert not picture.colour[0, 22:38, 22:38].any()
    assert picture.colour[0, 3:18, 22:38].min() > 0.3


def test_linked_views_show_the_same_tissue_the_same_way_round(slide):
    workspace = Workspace(slide.fixed, slide.moving, landmarks=slide.landmarks.as_role("fit"))
    navigator = Navigator(workspace)
    navigator.zoom("moving", 3, slide.landmarks.moving[3])
    fixed, moving = (
        navigator.viewpoints[side].plane(0, (200, 200)) for side in ("fixed", "moving")
    )
    corners = np.array([(0, 0), (0, 199), (199, 0)])
    seen = moving.to_pixels(slide.truth(fixed.to_world(corners)))
    np.testing.assert_allclose(seen, corners, atol=4)


def test_a_huge_pyramid_is_drawn_and_carried_without_being_read():
    def level(size):
        return da.full((size, size, 3), 200, dtype=np.uint8, chunks=(2048, 2048, 3))

    slide = nr.Image(level(100_000), levels=[level(100_000 >> n) for n in (2, 4, 6, 8)])
    pair, turn = nr.Pair(slide, slide), nr.Affine.similarity(10, centre=slide.grid.centre)
    scene = Painter(pair).scene("overlay", whole(slide.grid, (300, 300)), turn, Look("Blend"))
    assert tuple(scene.pixels[150, 150]) == (200, 200, 200, 255)
    carried = Carrier(pair, turn, "moving").image(slide, slide.grid)
    assert (np.asarray(carried.data[50_000:50_010, 50_000:50_010]) == 200).all()
    assert np.asarray(carried.levels[-1])[0, 0, 0] == slide.background  # the turn left a corner


def test_a_faint_stain_shows_as_strongly_as_a_dark_one():
    plane, strengths = Plane((20, 20), np.zeros(2), np.eye(2)[::-1]), []
    for stain in ((90, 60, 120), (200, 190, 220)):
        data = np.full((20, 20, 3), 250, np.uint8)
        data[5:10] = stain
        strengths.append(float(Source(nr.Image(data)).still(plane).signal.max()))
    assert min(strengths) > 0.95


def test_an_ultrasound_is_blended_over_a_scan_of_its_own_extent():
    head = mri_us()
    cropped = nr.resample(head.moving, head.truth, onto=head.fixed.grid)
    assert natural_blend(nr.Pair(head.fixed, cropped)) == "Blend"
