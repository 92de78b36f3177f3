"""Learn2Reg's own scores, quirks included, so that they equal the leaderboard's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from napari_reg import io
from napari_reg.deferred import torch
from napari_reg.errors import InputError
from napari_reg.evaluation.pairs import OnProgress, TransformFolder, each_scored
from napari_reg.evaluation.physical import label_count, tre_scores
from napari_reg.evaluation.scores import Evaluation, Evaluations, Score, mean_of
from napari_reg.evaluation.subject import Subject, is_result, subject_of
from napari_reg.geometry import Grid, Image
from napari_reg.geometry.cells import corner_determinants
from napari_reg.io.files import real_path
from napari_reg.io.learn2reg import Case, Measure, Task, read_task
from napari_reg.io.transforms.arrays import read_voxel_field, voxel_field
from napari_reg.quality import dice, label_distances
from napari_reg.quality.accuracy import labels_in
from napari_reg.quality.jacobian import central_determinant

DEFINITIONS = {
    "tre": "The field is sampled at each fixed landmark by a cubic spline, and the miss is scaled "
    "by the moving spacing. Where landmarks are label images, their centroids are compared "
    "in voxels.",
    "tre30": "The same over the 30 % of a case's landmarks that began furthest apart, as in the "
    "2024 paper.",
    "dice": "The mean over the listed labels that both maps have, after nearest-neighbour warping.",
    "hd95": "The larger of the two one-way, area-weighted 95th percentiles, in voxels.",
    "sdlogj": "The standard deviation of log(det + 3), without the outer two voxels. For mild "
    "fields that is about a quarter of the true SDlogJ.",
    "foldings": "Counted after the determinants are clipped to positive values, so always 0.",
    "ndv": "The non-diffeomorphic volume as a share of the moving image's voxels above 0.",
}


def evaluate_learn2reg(
    submission: str | Path,
    dataset: str | Path,
    config: str | Path | None = None,
    *,
    on_progress: OnProgress | None = None,
) -> Evaluations:
    """Score a folder of displacement fields, or a batch of ours, as the challenge would.

    dataset: the data set's folder or JSON file. config: an evaluation config kept elsewhere.
    """
    task, folder = read_task(dataset, config), TransformFolder(Path(submission).absolute())
    jobs = {case.title: partial(_evaluate, task, case, folder) for case in task.cases}
    cases = list(each_scored(jobs, on_progress))
    return Evaluations(real_path(folder.folder).name, cases, task.name, task.is_remind)


def write_submission(
    results: str | Path,
    dataset: str | Path,
    out: str | Path,
    config: str | Path | None = None,
    *,
    on_progress: OnProgress | None = None,
) -> Path:
    """Write the field of every case in a batch to the new folder `out`: all of them, or none."""
    task, folder, out = read_task(dataset, config), TransformFolder(Path(results)), Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"'{out}' exists already; choose a new folder for the submission.")
    sources = [folder.find(case.field_names) for case in task.cases]
    with io.atomic(out) as draft:
        draft.mkdir()
        for done, (case, source) in enumerate(zip(task.cases, sources)):
            if on_progress:
                on_progress(done, len(sources))
            subject = _subject(case, source)
            grids = subject.pair.fixed.grid, subject.pair.moving.grid
            path = draft / f"{case.field_names[0]}.nii.gz"
            io.write_transform(subject.transform, path, *grids, "learn2reg")
    return out


def _subject(case: Case, source: Path) -> Subject:
    fixed, moving = map(io.read_image, case.files())
    return subject_of(source, fixed, moving, "learn2reg")


def _evaluate(task: Task, case: Case, folder: TransformFolder) -> Evaluation:
    source = folder.find(case.field_names)
    fixed, moving = map(io.read_image, case.files())
    if is_result(source):
        field = voxel_field(subject_of(source, fixed, moving).transform, fixed.grid, moving.grid)
    else:
        field = read_voxel_field(source, fixed.grid.shape)
    scorer = _Scorer(task, case, moving, np.moveaxis(field, -1, 0))
    scores = {score.title: score for each in task.measures for score in scorer.scores(each)}
    return Evaluation(case.title, scores, subject=partial(_subject, case, source))


class _Scorer:
    """`field` is in voxels, (ndim, *shape). Headers play no part, but for the moving spacing."""

    def __init__(self, task: Task, case: Case, moving: Image, field: np.ndarray) -> None:
        self.task, self.case, self.moving, self.field = task, case, moving, field
        self.voxels = Grid(field.shape[1:], np.eye(len(field) + 1), "mm", "ras")
        # In float64, as a float16 field often ends exactly between two voxels.
        self.positions = np.indices(field.shape[1:], float) + field
        self._labels: dict[Path, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def scores(self, measure: Measure) -> Iterator[Score]:
        name = measure.name
        match measure.metric:
            case "tre":
                yield from self._tre(measure)
            case "sdlogj":
                yield Score("sdlogj", name, self._sd_log_jacobian())
                yield Score("foldings", "num_foldings", 0.0)
            case "ndv":
                yield Score("ndv", name, self._folded_percent(), "%")
            case metric:
                each, unit = self._by_label(measure), "voxels" * (metric == "hd95")
                yield Score(metric, name, mean_of(each), unit, label_count(each), each)

    def _tre(self, measure: Measure) -> tuple[Score, Score]:
        from scipy import ndimage

        files = self.case.point_files(measure.dest)
        if files[0].suffix == ".csv":
            fixed, moving = (io.read_points(f, self.voxels, format="learn2reg") for f in files)
            if len(fixed) != len(moving):
                raise InputError(f"'{files[0]}' and its partner differ in length; restore them.")
            shifts = [ndimage.map_coordinates(part, fixed.T, float) for part in self.field]
            ids, unit, spacing = list(range(1, len(fixed) + 1)), "mm", self.moving.grid.spacing
            gaps = (fixed - moving) * spacing, (fixed + np.transpose(shifts) - moving) * spacing
        else:
            maps = self._label_maps(files)
            ids, unit = sorted(labels_in(maps[0])), "voxels"
            with np.errstate(invalid="ignore"):  # a landmark that the warp loses has no centroid
                centres = [np.array(ndimage.center_of_mass(m > 0, m, ids)) for m in maps]
            gaps = centres[1] - centres[0], centres[2] - centres[0]
        return tre_scores(measure.name, unit, ids, *np.linalg.norm(gaps, axis=-1))

    def _by_label(self, measure: Measure) -> dict[str, float]:
        fixed, moving, warped = self._label_maps(self.case.files("labels"))
        present = labels_in(fixed) & labels_in(moving)
        labels = [label for label in measure.labels or sorted(present) if label in present]
        if measure.metric == "dice":
            overlaps = dice(fixed, warped)
            return {str(label): overlaps[label] for label in labels}
        distances = label_distances(fixed, warped, self.voxels, labels)
        return {str(label): found.hd95 for label, found in distances.items()}

    def _sd_log_jacobian(self) -> float:
        ndim = self.voxels.ndim
        ratios = central_determinant(torch.from_numpy(self.positions)).numpy()
        logs = np.log((ratios[(slice(1, -1),) * ndim] + 3).clip(1e-9, 1e9))
        mask = self.case.files("masks")[0]
        if self.task.is_masked and mask.exists():
            logs = logs[self._on_field(mask)[(slice(2, -2),) * ndim] == 1]
        return float(logs.std())

    def _folded_percent(self) -> float:
        """Each simplex counts where its right-angled corner, or apex, is in the mask."""
        ndim = self.voxels.ndim
        counted = np.pad(self._on_field(self.case.files()[1])[(slice(1, -1),) * ndim] > 0, 1)
        apexes = [*np.ndindex((2,) * ndim), (0,) * ndim, (1,) * ndim]
        simplices = corner_determinants(torch.from_numpy(self.positions).float(), central=True)
        folded = 0.0
        for apex, simplex in zip(apexes, simplices):
            here = counted[tuple(slice(at, at + size) for at, size in zip(apex, simplex.shape))]
            folded -= simplex.clamp_(max=0).numpy().sum(where=here, dtype=float)
        return 100 * folded / (4 if ndim == 2 else 12) / max(counted.sum(), 1)

    def _label_maps(self, files: tuple[Path, Path]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the fixed, the moving and the warped label map."""
        from scipy import ndimage

        if files[0] not in self._labels:
            fixed, moving = self._on_field(files[0]), np.asarray(io.read_image(files[1]).data)
            warped = ndimage.map_coordinates(moving, self.positions, order=0)
            self._labels[files[0]] = fixed, moving, warped
        return self._labels[files[0]]

    def _on_field(self, path: Path) -> np.ndarray:
        pixels = np.asarray(io.read_image(path).data)
        if pixels.shape != self.voxels.shape:
            raise InputError(
                f"'{path}' has the shape {pixels.shape} but the field {self.voxels.shape}; "
                "restore the data set's own file."
            )
        return pixels
