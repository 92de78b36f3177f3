"""Each tool's results give its own image here, and it reads our exports, on oblique grids."""

import importlib.util
import re
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.linalg import null_space
from transform_files.pairs import PAIRS, planted

import napari_reg as nr

LPS = np.array([-1, -1, 1])


@pytest.fixture
def pair(tmp_path):
    return PAIRS["oblique"](tmp_path)


def program(name):
    if not shutil.which(name):
        pytest.skip(f"needs {name} on the PATH")
    return lambda *words: subprocess.run([name, *map(str, words)], check=True, capture_output=True)


def check_image(theirs, transform, pair):
    """The pattern changes by about 10 a voxel, so this allows for a hundredth of one."""
    fixed, moving = pair
    index = moving.grid.world_to_index(transform(fixed.grid.points()))
    inside = ((index > 0.01) & (index < np.subtract(moving.grid.shape, 1.01))).all(axis=-1)
    assert inside.mean() > 0.5
    ours = nr.resample(moving, transform, onto=fixed.grid).data
    assert np.abs(ours - theirs)[inside].max() < 0.1


def voxels(path):
    return nibabel.load(path).get_fdata()


def simpleitk_image(pair, transform):
    fixed, moving = (sitk.ReadImage(image.path) for image in pair)
    return sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform)).T


EXPORTS = [
    *(("affine", "t.tfm"), ("affine", "t.mat"), ("field", "t.h5"), ("b-spline", "t.h5")),
    *(("thin-plate", "t.h5"), ("b-spline", "t.nii.gz")),
]


@pytest.mark.parametrize(("kind", "name"), [*EXPORTS, ("field", "t.nrrd")])
@pytest.mark.parametrize("is_inverse", [False, True])
def test_simpleitk_reads_our_exports(pair, tmp_path, kind, name, is_inverse):
    transform, path = planted(kind, *pair), tmp_path / name
    nr.write_transform(transform, path, *pair, inverse=is_inverse)
    source, target = pair[::-1] if is_inverse else pair
    if name.endswith((".gz", ".nrrd")):
        theirs = sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
    else:
        theirs = sitk.ReadTransform(str(path))
    points = source.grid.points().reshape(-1, 3)[::7]
    found = np.array([theirs.TransformPoint(point) for point in points * LPS]) * LPS
    ours = (transform.inverse() if is_inverse else transform)(points)
    assert np.abs(found - ours).max() < 0.01 * target.grid.spacing.min()


def itk_transforms(fixed):
    rng, centre = np.random.default_rng(0), (-20, 35, 9)
    euler = sitk.Euler3DTransform(centre, 0.1, -0.2, 0.15, (1, -2, 1))
    euler.SetComputeZYX(True)
    skew = sitk.ScaleSkewVersor3DTransform((1, 1.1, 0.9), [0.05] * 6, (0, 1, 1), 0.2, (1, 0, 2))
    skew.SetCenter(centre)
    found = {"euler": euler, "skew": skew}
    found["similarity"] = sitk.Similarity3DTransform(1.1, (1, 2, 3), 0.3, (1, 1, -1), centre)
    for order in (1, 2, 3):
        spline = sitk.BSplineTransformInitializer(fixed, (3, 4, 2), order)
        spline.SetParameters(rng.normal(0, 1.5, len(spline.GetParameters())))
        found[f"order {order}"] = sitk.CompositeTransform([euler, spline])
    patch = sitk.TransformToDisplacementField(
        spline, sitk.sitkVectorFloat64, (5, 6, 4), (-25.1, 30.2, 4.3), (2, 2, 3)
    )
    found["patch"] = sitk.CompositeTransform([sitk.DisplacementFieldTransform(patch), euler])
    return found


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_simpleitks_transforms_give_its_image(pair, tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    for theirs in itk_transforms(sitk.ReadImage(pair[0].path)).values():
        sitk.WriteTransform(theirs, str(path))
        ours = nr.read_transform(path, *pair)
        image = simpleitk_image(pair, theirs)
        check_image(image, ours, pair)
        check_image(image, nr.read_transform(nr.write_transform(ours, tmp_path / "t.npz")), pair)
        nr.write_transform(ours, tmp_path / "again.h5", *pair)
        check_image(simpleitk_image(pair, sitk.ReadTransform(tmp_path / "again.h5")), ours, pair)


def test_ants(pair, tmp_path):
    ants = pytest.importorskip("ants", reason="needs ANTsPy")
    fixed, moving = (ants.image_read(str(image.path)) for image in pair)
    for kind, name in EXPORTS:
        transform = planted(kind, *pair)
        path = nr.write_transform(transform, tmp_path / name, *pair)
        image = ants.apply_transforms(fixed, moving, [str(path)], whichtoinvert=[False])
        check_image(image.numpy(), transform, pair)

    for is_composite in (False, True):
        run = ants.registration(
            *(fixed, moving, "SyNOnly"),
            initial_transform=[str(tmp_path / "t.mat")],
            outprefix=str(tmp_path / "run"),
            reg_iterations=(4, 2),
            write_composite_transform=is_composite,
        )
        ours = nr.read_transform(run["fwdtransforms"], *pair)
        check_image(run["warpedmovout"].numpy(), ours, pair)
    back = nr.read_transform(tmp_path / "run1InverseWarp.nii.gz", *pair[::-1], "ants+affine")
    inner = pair[0].grid.padded(-4).points()
    assert np.abs(back(ours(inner)) - inner).mean() < 0.1


def test_elastix(pair, tmp_path):
    elastix, transformix = map(program, ("elastix", "transformix"))
    common = """(Registration "MultiResolutionRegistration") (Metric "AdvancedMeanSquares")
        (Optimizer "AdaptiveStochasticGradientDescent") (ImageSampler "Random")
        (NumberOfResolutions 1) (MaximumNumberOfIterations 4) (NumberOfSpatialSamples 200)
        (FinalGridSpacingInPhysicalUnits 9) (AutomaticScalesEstimation "true")
        (FinalBSplineInterpolationOrder 1) (ResultImageFormat "nii")
        (ResultImagePixelType "float") (UseDirectionCosines "true")"""
    stages = []
    for kind in ("Translation", "Euler", "Affine", "BSpline"):
        how = "Add" if kind == "Euler" else "Compose"
        text = f'{common} (Transform "{kind}Transform") (HowToCombineTransforms "{how}")'
        (tmp_path / f"{kind}.txt").write_text(text.replace(")", ")\n"))
        stages += ["-p", tmp_path / f"{kind}.txt"]
    elastix("-f", pair[0].path, "-m", pair[1].path, *stages, "-out", tmp_path)
    ours = nr.read_transform(tmp_path / "TransformParameters.3.txt", *pair)
    check_image(voxels(tmp_path / "result.3.nii"), ours, pair)

    # transformix takes an ITK field through a parameter file that names it.
    transform, wrapper = planted("b-spline", *pair), tmp_path / "wrapper.txt"
    field = nr.write_transform(transform, tmp_path / "t.nii.gz", *pair)
    text = (tmp_path / "TransformParameters.0.txt").read_text()
    text = re.sub(r"\((Transform|NumberOfParameters|TransformParameters) .*", "", text)
    wrapper.write_text(
        f'{text}(Transform "DeformationFieldTransform")\n(DeformationFieldFileName "{field}")\n'
        "(DeformationFieldInterpolationOrder 1)\n(NumberOfParameters 0)\n"
    )
    transformix("-in", pair[1].path, "-tp", wrapper, "-out", tmp_path)
    for own in (transform, nr.read_transform(wrapper, *pair)):
        check_image(voxels(tmp_path / "result.nii"), own, pair)


def test_niftyreg(pair, tmp_path):
    resample, f3d, convert = map(program, ("reg_resample", "reg_f3d", "reg_transform"))
    images, out = ("-ref", pair[0].path, "-flo", pair[1].path), tmp_path / "out.nii"

    def image_by(path):
        resample(*images, "-trans", path, "-res", out, "-inter", 1)
        return voxels(out)

    for kind, name in (("affine", "t.txt"), ("b-spline", "t.nii.gz")):
        transform = planted(kind, *pair)
        path = nr.write_transform(transform, tmp_path / name, *pair, "niftyreg")
        check_image(image_by(path), transform, pair)

    grid = tmp_path / "grid.nii"
    f3d(*images, "-aff", tmp_path / "t.txt", "-cpp", grid, "-res", out, "-ln", 1, "-maxit", 5)
    check_image(theirs := image_by(grid), nr.read_transform(grid, *pair), pair)
    for option in ("-def", "-disp"):
        convert("-ref", pair[0].path, option, grid, field := tmp_path / "field.nii")
        check_image(theirs, nr.read_transform(field, *pair), pair)


@pytest.mark.parametrize("name", ["oblique", "pixels"])
def test_greedy(tmp_path, name):
    if not importlib.util.find_spec("picsl_greedy"):
        pytest.skip("needs picsl-greedy")
    pair = PAIRS[name](tmp_path)
    fixed, moving, out = *(image.path for image in pair), tmp_path / "out.mha"
    matrix, field = tmp_path / "t.mat", tmp_path / "t.nii.gz"
    nr.write_transform(planted("affine", *pair), matrix, *pair, "greedy")
    # In a process of its own, as its copy of ITK clashes with others.
    script = (
        "import sys, picsl_greedy\n"
        f"for line in sys.argv[1:]: picsl_greedy.Greedy{pair[0].ndim}D().execute(line)"
    )
    lines = (
        f"-V 0 -threads 1 -i {fixed} {moving} -it {matrix} -n 4 -o {field}",
        f"-V 0 -threads 1 -rf {fixed} -rm {moving} {out} -r {field} {matrix}",
    )
    subprocess.run([sys.executable, "-c", script, *lines], check=True)
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(out))
    ours = nr.read_transform([field, matrix], *pair, "greedy")
    check_image(theirs.T if name == "oblique" else theirs, ours, pair)


def test_minc_tools(tmp_path, shared_data):
    join, apply = map(program, ("xfmconcat", "transformtags"))
    rng = np.random.default_rng(0)
    knots, probes = rng.uniform(-60, 60, (12, 3)), rng.uniform(-70, 70, (40, 3))
    bends = null_space(np.column_stack([knots, np.ones(12)]).T) @ rng.normal(0, 0.05, (8, 3))
    weights = np.vstack([bends, (1, 2, 3), np.eye(3) + rng.normal(0, 0.03, (3, 3))])

    def rows(values, end=""):
        return "\n".join(" ".join(map(str, row)) + end for row in values)

    (spline := tmp_path / "spline.xfm").write_text(
        "MNI Transform File\nTransform_Type = Thin_Plate_Spline_Transform;\n"
        f"Number_Dimensions = 3;\nPoints =\n{rows(knots)};\nDisplacements =\n{rows(weights)};\n"
    )
    tags = rows(np.hstack([probes, probes]), ' ""')
    (tmp_path / "in.tag").write_text(f"MNI Tag Point File\nVolumes = 2;\nPoints =\n{tags};\n")
    grid = shared_data / "formats" / "transforms" / "mni-grid" / "test_float.xfm"
    join(spline, grid, whole := tmp_path / "whole.xfm")
    apply("-vol1", "-transformation", whole, tmp_path / "in.tag", tmp_path / "out.tag")
    lines = (tmp_path / "out.tag").read_text().partition("Points =")[2].strip().splitlines()
    theirs = np.array([line.split()[:3] for line in lines], float)
    np.testing.assert_allclose(nr.read_transform(whole).inverse()(probes), theirs, atol=0.005)
