"""The verdict after the check pairs or the images have changed."""

from dataclasses import replace

import numpy as np

import napari_reg as nr
from napari_reg.stages import LandmarkFit
from napari_reg.workspace import edits
from napari_reg.workspace.exporting import request_of, result_of
from napari_reg.workspace.judging import verdict_on
from napari_reg.workspace.regridding import regridded


def test_check_pairs_lower_the_verdict_for_as_long_as_they_are_there(registered, slide, finish):
    def verdict():
        return verdict_on(registered.state, registered.pair)

    wrong = nr.Landmarks(slide.landmarks.fixed[:3], slide.landmarks.moving[:3] + 60, list("abc"))
    assert verdict().status == "ok"
    registered.add_landmarks(wrong.as_role("check"), "Import")
    imported = verdict()
    assert imported.status == "doubtful"
    finish(registered, (LandmarkFit(model="affine"),))
    assert registered.state.verdict[:2] == imported[:2] == verdict()[:2]
    registered.commit(edits.delete(registered.state, list("abc")))
    assert verdict().status == "ok"


def test_a_deformed_run_stays_finished_and_ok_under_a_new_pixel_size(registered, slide):
    state, grid = registered.state, slide.fixed.grid.resized((8, 8))
    bent = state.transform @ nr.DisplacementField(grid, np.full((2, 8, 8), 0.1))
    figures = state.verdict.figures | {"margin": 5.0}
    verdict = state.verdict._replace(figures=figures)
    outcome = replace(state.outcome, transform=bent, verdict=verdict)
    registered.history.add(replace(state, transform=bent, outcome=outcome))
    images = [
        image.replace(grid=nr.Grid.upright(image.grid.shape, 2 * image.grid.spacing, unit="um"))
        for image in (slide.fixed, slide.moving)
    ]
    work = regridded(registered, *images)
    result = result_of(work.state, work.pair)
    assert (result.status, result.preset) == ("ok", outcome.preset)
    assert request_of(work.state).recipe == outcome.request.recipe
    other = regridded(registered, *images, has_other_pixels=True)
    assert result.figures["margin"] == 5.0 != verdict_on(other.state, other.pair).figures["margin"]
