"""Make the pictures in docs/images from the built-in samples, in a real window.

xvfb-run -a -s "-screen 0 1366x768x24" python scripts/screenshots.py [collagen slides ...]
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import napari
import numpy as np
from napari.settings import get_settings
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_reg import io
from napari_reg.plugin.launch import open_dock
from napari_reg.plugin.layers.showing import layer_data
from napari_reg.plugin.review.dock import open_batch_dock
from napari_reg.plugin.sections.loading import Chooser
from napari_reg.samples import SAMPLES
from napari_reg.samples.slide import slide_pair
from napari_reg.transforms import fit_transform
from napari_reg.workspace import edits

FOLDER = Path(__file__).parents[1] / "docs" / "images"


class Studio:
    def __init__(
        self, sample: str | None, theme: str, opener: Callable[..., Any] = open_dock
    ) -> None:
        self.viewer = napari.Viewer(title="napari-reg")
        self.viewer.theme = theme
        self.viewer.window.resize(1366, 730)
        self.dock = opener(self.viewer)
        if sample:
            self.dock.pair.sample_buttons[sample].click()
            self.wait()
            self.work, self.sample = self.dock.bench.work, SAMPLES[sample]()

    def wait(self) -> None:
        for _ in range(3):
            QTest.qWait(30)
            while not self.dock.is_idle:
                QTest.qWait(30)

    def shoot(self, name: str, *, scroll_to: QWidget | None = None) -> None:
        self.wait()
        if scroll_to:
            self.dock.scroll_area.ensureWidgetVisible(scroll_to)
        self.viewer.status, self.viewer.help = "", ""
        path = FOLDER / f"{name}.png"
        self.dock.window().grab().save(str(path))

    def close(self) -> None:
        self.dock.keeper.forget(self.dock.bench.work)
        self.dock.shut_down()
        self.viewer.close()


def collagen() -> None:
    studio = Studio("shg-bf", "dark")
    dock, work, sample = studio.dock, studio.work, studio.sample
    studio.shoot("shg-before")
    dock.registering.go.click()
    studio.shoot("dock")

    dock.check.blend.setCurrentText("Checkerboard")
    studio.viewer.scene.camera.zoom *= 2
    dock.registering.fold.click()
    studio.shoot("shg-checkerboard")
    dock.registering.fold.click()
    dock.check.blend.setCurrentText("Blend")

    work.workspace.go_to(0)
    work.workspace.commit(edits.delete(work.workspace.state, sample.landmarks.ids))
    dock.bench.show("side by side")
    work.navigator.show_all()
    slips = np.random.default_rng(0).normal(0, 1, (3, 2))
    for row, slip in zip((1, 2, 4), slips):
        work.placer.click("fixed", sample.landmarks.fixed[row])
        work.placer.click("moving", sample.landmarks.moving[row] + slip)
    work.placer.click("fixed", sample.landmarks.fixed[7])
    studio.shoot("shg-landmarks")
    studio.close()


def hard_pair() -> None:
    studio = Studio("shg-bf", "dark")
    dock, work, sample = studio.dock, studio.work, studio.sample
    work.workspace.commit(edits.delete(work.workspace.state, sample.landmarks.ids))
    dock.registering.keypoints.click()
    studio.shoot("shg-matches")

    dock.check.adopt.click()
    state = work.workspace.state
    slipped = state.landmarks.moving[0] + 20
    work.workspace.commit(edits.place(state, state.landmarks.ids[0], "moving", slipped))
    dock.check.extra.setCurrentText("Support")
    studio.shoot("shg-support")
    studio.close()


def neurosurgery() -> None:
    studio = Studio("mri-us", "light")
    dock, work = studio.dock, studio.work
    dock.bench.show("side by side")
    dock.bench.visit("1")
    studio.shoot("us-before")
    dock.registering.go.click()
    studio.shoot("us-after")

    point = work.workspace.state.landmarks.fixed[0]
    work.placer.grab_image(point + 2 * work.navigator.viewpoints["fixed"].axes[2])
    work.placer.drag(point + 4 * work.navigator.viewpoints["fixed"].axes[2])
    work.placer.release()
    dock.bench.show("overlay")
    dock.check.extra.setCurrentText("Jacobian")
    studio.shoot("us-jacobian")
    dock.check.extra.setCurrentText("Arrows")
    dock.check.fold.click()
    studio.shoot("us-history", scroll_to=dock.check.compare)
    studio.close()


def checking() -> None:
    studio = Studio("mri-us", "dark")
    dock, sample = studio.dock, studio.sample
    pair, pairs = (sample.fixed, sample.moving), sample.landmarks
    with tempfile.TemporaryDirectory() as folder:
        rigid = fit_transform("rigid", pairs)
        matrix = io.write_transform(rigid, Path(folder, "rigid.mat"), *pair, "fsl")
        dock.check.loader.take([matrix])
        studio.wait()
        chooser = dock.findChild(Chooser)
        chooser.choices.setCurrentRow(0)
        chooser.grab().save(str(FOLDER / "readings.png"))
        chooser.use.click()
        slips = np.random.default_rng(0).normal(0, 0.7, pairs.moving.shape)
        bent = fit_transform("thin-plate", replace(pairs, moving=pairs.moving + slips))
        dock.check.loader.take([io.write_transform(bent, Path(folder, "warp.nii"), *pair)])
        studio.wait()
    dock.check.beside.click()
    dock.check.extra.setCurrentText("Jacobian")
    studio.shoot("compared")
    studio.close()


def slides() -> None:
    studio, truth = Studio(None, "dark"), slide_pair(4800, degrees=70, mirrored=True)
    dock, camera, pixels = studio.dock, studio.viewer.scene.camera, truth.fixed.data[...]
    loose = np.s_[1150:1750, 2100:2700]
    pixels[loose] = np.rot90(pixels[loose]).copy()
    for side, image in (("fixed", truth.fixed.replace(data=pixels)), ("moving", truth.moving)):
        dock.pairing.choose(side, dock.pairing.add(layer_data(image.with_pyramid())))
    studio.wait()
    dock.registering.go.click()
    dock.check.extra.setCurrentText("Support")
    studio.shoot("slides-support")

    dock.check.extra.setCurrentIndex(0)
    dock.check.blend.setCurrentText("Checkerboard")
    whole, camera.zoom = camera.zoom, 2.5
    studio.shoot("slides-cells")

    def region(name: str, x: int, y: int, radius: int, colour: list[int]) -> dict[str, object]:
        turns = np.linspace(0, 2 * np.pi, 40)[:-1]
        ring = (x + 1j * y + radius * (1 + 0.15 * np.sin(3 * turns)) * np.exp(1j * turns))[:, None]
        outline = {"type": "Polygon", "coordinates": [np.hstack([ring.real, ring.imag]).tolist()]}
        return {
            "type": "Feature",
            "geometry": outline,
            "properties": {"name": name, "color": colour},
        }

    camera.zoom, carrier = whole, dock.export.annotations
    regions = (
        region("Tumour", 2000, 2900, 550, [200, 0, 0]),
        region("Stroma", 2800, 1600, 400, [0, 90, 200]),
    )
    with tempfile.TemporaryDirectory() as folder:
        (drawn := Path(folder, "he.geojson")).write_text(json.dumps(regions))
        carrier.take([drawn])
        with mock.patch.object(
            QFileDialog, "getSaveFileName", return_value=(f"{folder}/on-ihc", "")
        ):
            carrier.sides["fixed"].click()
        studio.shoot("slides-carried")
    studio.close()


def batch() -> None:
    """A study of simulated cores, with a faint one, a damaged one and one without a partner."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for folder in ("SHG", "HE"):
            Path(folder).mkdir()
        for number in range(1, 9):
            core = SAMPLES["shg-bf"](seed=number)
            noise = np.random.default_rng(0).poisson(0.05, core.fixed.grid.shape).astype(np.uint8)
            shg = core.fixed.replace(data=noise) if number == 3 else core.fixed
            io.write_image(shg, f"SHG/core-{number}.tif")
            io.write_image(core.moving, f"HE/core-{number}.tif")
        Path("HE/core-6.tif").write_bytes(b"")
        Path("HE/core-8.tif").unlink()

        studio = Studio(None, "dark", open_batch_dock)
        dock = studio.dock
        for side, folder in (("fixed", "SHG"), ("moving", "HE")):
            with mock.patch.object(QFileDialog, "getExistingDirectory", return_value=folder):
                dock.setup.folder_buttons[side].click()
        studio.shoot("batch-run")
        dock.setup.run_button.click()
        studio.wait()
        for key in ("R", "A"):
            dock.review.keys[key]()
            studio.wait()
        studio.shoot("batch-review")
        dock.shut_down()
        studio.viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        os.environ["NAPARI_REG_STATE"] = state
        get_settings(Path(state, "napari.yaml"))  # your own are neither used nor changed
        for scene in (collagen, hard_pair, neurosurgery, checking, slides, batch):
            if scene.__name__ in sys.argv or not sys.argv[1:]:
                scene()
