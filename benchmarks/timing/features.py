"""Everything that is timed. To add a feature, give it a line here."""

from timing import aligning, images, inputs, learning, points, scoring
from timing.aligning import Register
from timing.feature import Case, Feature, Input


class Help(Feature):
    def cli(self, case: Case) -> None:
        case.command("--help")


CORE = Input(inputs.core, 512**2, "pixels")
BRAINS = Input(inputs.brains, 300_000, "voxels")
SLIDES = Input(inputs.slides, 3200**2, "pixels")

FEATURES: dict[str, Feature] = {
    "help": Help(None, "none", limit=0.3),
    "open-volume": images.OpenVolume(BRAINS, "SimpleITK"),
    "write-volume": images.WriteVolume(BRAINS, "SimpleITK"),
    "auto": Register(CORE, "elastix", limit=2.5),
    "shg-bf": Register(CORE, "elastix", preset="shg-bf"),
    "keypoints": Register(Input(inputs.turned_core, 320**2, "pixels"), "XFeat", preset="keypoints"),
    "histology": Register(
        Input(inputs.sections, 400**2, "pixels"), "greedy, 2D", preset="histology"
    ),
    "mri-us": Register(Input(inputs.sweep, 200_000, "voxels"), "NiftyReg", preset="mri-us"),
    "brain": Register(BRAINS, "greedy", preset="brain"),
    "brain-network": Register(BRAINS, "greedy", preset="brain-network"),
    "lung": Register(Input(inputs.chest, 200_000, "voxels"), "greedy, affine first", preset="lung"),
    "landmarks": aligning.Landmarks(Input(inputs.landmarks, 50, "pairs"), "scipy"),
    "shapes": aligning.Shapes(Input(inputs.animal, 2000, "points"), "pycpd, on 1,000 points"),
    "apply-volume": images.ApplyToVolume(BRAINS, "SimpleITK"),
    "apply-points": points.Points(Input(inputs.points, 10_000, "points"), "numpy and scipy"),
    "apply-outlines": points.Outlines(Input(inputs.outlines, 2000, "cells"), "json and scipy"),
    "evaluate": scoring.Labels(BRAINS, "SimpleITK"),
    "check": scoring.Check(BRAINS, "none gives a verdict"),
    "batch": aligning.Batch(Input(inputs.study, 4, "pairs"), "elastix, scaled from 4 pairs"),
    "open-slide": images.OpenSlide(SLIDES, "tifffile"),
    "slides": aligning.RegisterSlides(SLIDES, "greedy, on 700 px thumbnails"),
    "write-slide": images.WriteSlide(SLIDES, "none installed warps a pyramid"),
    "train": learning.Train(Input(inputs.slices, 6, "images"), "none trains this network"),
    "tune": learning.Tune(Input(inputs.slices, 3, "pairs"), "its registrations alone"),
}
