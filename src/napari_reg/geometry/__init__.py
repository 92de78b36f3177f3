"""Where things are: grids, images, landmarks, and how to sample and filter them."""

from napari_reg.geometry.grid import Grid
from napari_reg.geometry.image import Image
from napari_reg.geometry.landmarks import Landmarks, Role
from napari_reg.geometry.pair import Pair
from napari_reg.geometry.units import Unit

__all__ = ["Grid", "Image", "Landmarks", "Pair", "Role", "Unit"]
