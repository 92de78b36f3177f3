"""Channels keep their names and their meaning from file to file."""

import numpy as np
import pytest
import tifffile
import zarr

import napari_reg as nr
from napari_reg.geometry import lazy

NAMES = ("DAPI", "CD3 <&> µ", "Ki-67")
PLANES = np.random.default_rng(0).integers(0, 255, (3, 20, 30), np.uint8)


def ome(path):
    metadata = {"axes": "CYX", "Channel": {"Name": NAMES}}
    tifffile.imwrite(path, PLANES, ome=True, photometric="minisblack", metadata=metadata)


def imagej(path):
    labels = [f"{name}\nExposure = 1" for name in NAMES]
    tifffile.imwrite(path, PLANES, imagej=True, metadata={"axes": "CYX", "Labels": labels})


def akoya(path):
    with tifffile.TiffWriter(path) as file:
        for plane, name in zip(PLANES, ("DAPI", "CD3 &lt;&amp;&gt; &#181;", "Ki-67")):
            about = f"<About><Name>{name}</Name></About>"
            file.write(plane, software="PerkinElmer-QPI", description=about, metadata=None)


@pytest.mark.parametrize("write", [ome, imagej, akoya])
def test_names_are_read(tmp_path, write):
    write(tmp_path / "a.tif")
    assert nr.read_image(tmp_path / "a.tif").channel_names == NAMES


@pytest.mark.parametrize("is_large", [False, True])
def test_names_reach_the_warped_file(tmp_path, is_large):
    ome(tmp_path / "a.tif")
    image = nr.read_image(tmp_path / "a.tif")
    warped = nr.resample(image, nr.Affine.translation([1, 2]), onto=image.grid)
    if is_large:
        warped = warped.replace(data=lazy.Halved(warped.data, 2, (), is_label=True))
    with tifffile.TiffFile(nr.write_image(warped, tmp_path / "b.tif")) as file:
        channels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["Channel"]
    assert tuple(own["Name"] for own in channels) == NAMES
    shown = zarr.open(nr.write_image(warped, tmp_path / "b.zarr")).attrs["omero"]["channels"]
    assert tuple(own["label"] for own in shown) == NAMES


@pytest.mark.parametrize(("names", "is_rgb"), [(NAMES, False), (("Red", "g", "Channel 2"), True)])
def test_stains_shown_in_red_green_and_blue_are_no_colour_picture(tmp_path, names, is_rgb):
    image = nr.Image(np.moveaxis(PLANES, 0, -1), channel_names=names)
    back = nr.read_image(nr.write_image(image, tmp_path / "a.zarr"))
    assert (back.channel_names, back.is_rgb) == (names, is_rgb)


def test_names_fit_the_channels():
    image = nr.Image(np.moveaxis(PLANES, 0, -1), channel_names=NAMES)
    assert image.replace(data=image.data[..., :2], is_rgb=False).channel_names == ()
    with pytest.raises(nr.InputError, match="2 channel names for 3 channels"):
        image.replace(channel_names=NAMES[:2])


def test_luma_and_chroma_are_not_taken_for_red_green_and_blue(tmp_path):
    pixels = np.moveaxis(PLANES, 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="ycbcr", subsampling=(1, 1))
    assert not nr.read_image(tmp_path / "a.tif").is_rgb
