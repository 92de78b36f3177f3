"""Files that other tools wrote, against the answers that come with them."""

import csv
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import napari_reg as nr
from napari_reg import io


@pytest.fixture
def folder(shared_data):
    return shared_data / "formats" / "transforms"


def answers(folder):
    with (folder.parent / "expected.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {
            row["file"].removeprefix("transforms/"): json.loads(row["expected"]) for row in rows
        }


def needs(folder, name):
    """What a user must give for the files that do not stand alone."""
    if name.startswith("fsl/"):
        images = (nr.read_image(folder / "fsl" / f"{own}.nii.gz") for own in ("ref", "src"))
        return *images, "fsl" if name.endswith(".mat") else None
    if "as-flirt" in name:
        from nitransforms.io.lta import FSLinearTransformArray

        (lta,) = FSLinearTransformArray.from_filename(folder / "freesurfer-vox2vox.lta")["xforms"]
        sides = lta["dst"], lta["src"]
        return *(nr.Grid(own["volume"], own.as_affine(), "mm", "ras") for own in sides), "flirt"
    return None, None, "greedy" if "greedy" in name else None


def test_every_file_gives_its_answer_and_can_be_stored(folder, tmp_path):
    checked = 0
    for name, answer in answers(folder).items():
        kind = "xy" if "fixed_xy" in answer else "ras"
        if f"fixed_{kind}" in answer:
            transform = nr.read_transform(folder / name, *needs(folder, name))
            fixed, moving = answer[f"fixed_{kind}"], answer[f"moving_{kind}"]
            np.testing.assert_allclose(transform(fixed), moving, atol=1e-3, err_msg=name)
            np.testing.assert_allclose(transform.inverse()(moving), fixed, atol=1e-3, err_msg=name)
            stored = nr.read_transform(nr.write_transform(transform, tmp_path / "own.npz"))
            np.testing.assert_array_equal(stored(fixed), transform(fixed))
            assert io.is_transform_file(folder / name), name
            checked += 1
    assert checked == 21


def test_an_ants_warp_takes_its_affine(folder):
    answer = answers(folder)["ants-1Warp.nii.gz"]
    files = [folder / "ants-1Warp.nii.gz", folder / "ants-0GenericAffine.mat"]
    for transform in (nr.read_transform(files), nr.read_transform(files[0], format="ants+affine")):
        np.testing.assert_allclose(transform(answer["fixed_ras"]), answer["then_affine_ras"], 1e-4)


def test_a_list_of_transforms_asks_which(folder):
    with pytest.raises(nr.InputError, match=r"holds 9 separate transforms.*'itk\+9'"):
        nr.read_transform(folder / "itk-list.tfm")
    fifth = nr.read_transform(folder / "itk-list.tfm", format="itk+5")
    np.testing.assert_allclose(fifth([0, 0, 0]), [-1.15383, -3.96689, 1.84349])


def test_a_b_spline_is_simpleitks_beyond_its_edge_too(folder):
    fixed = nr.Grid.upright((400, 400), origin=-70)
    points = np.random.default_rng(0).uniform(-70, 330, (300, 2))
    theirs = sitk.ReadTransform(str(folder / "itk-composite-2d.h5"))
    ours = nr.read_transform(folder / "itk-composite-2d.h5", fixed, fixed)
    np.testing.assert_allclose(ours(points), list(map(theirs.TransformPoint, points)), atol=1e-5)


def test_a_missing_earlier_stage_is_named(folder, tmp_path):
    alone = shutil.copy(folder / "elastix-2d" / "TransformParameters.1.txt", tmp_path)
    with pytest.raises(nr.InputError, match=r"needs 'TransformParameters.0.txt'"):
        nr.read_transform(alone)


def test_images_and_points_are_not_taken_for_transforms(folder):
    others = [*(folder.parent / "images").iterdir(), *(folder.parent / "landmarks").iterdir()]
    assert [path.name for path in others if io.is_transform_file(path)] == []
