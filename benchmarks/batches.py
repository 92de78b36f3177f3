"""A batch of SHG/H&E cores from files to files, against a script around elastix, and its review.

The 14 real shg-bf cores (512 px) are copied round and round into two folders. Ours is the whole
command `napari-reg batch SHG HE --preset shg-bf`, from its start to its exit, so with imports,
verdicts, result folders and the contact sheet. Memory is the peak of all its processes together.
The script registers as in peers.py, warps the three colours and writes one TIFF a core. It runs on
one of each core, and its time for 200 is worked out from that, without its imports; --full runs
all 200, and also ours on 2,000. "Next pair" is from a key press in the review to the end of the
next pair's painting, in a real window after a pause of half a second; it needs a display.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import tifffile
from cases import DATA

from napari_reg.io.pair_list import read_pair_list

CORES = read_pair_list(DATA / "shg-bf" / "pairs.csv")


def make_study(root: Path, count: int) -> None:
    for folder, side in (("SHG", "fixed"), ("HE", "moving")):
        (root / folder).mkdir(parents=True)
        for number in range(count):
            source = getattr(CORES[number % len(CORES)], side)
            shutil.copyfile(source, root / folder / f"core{number:04}.tif")


def ours(root: Path) -> tuple[float, str]:
    command = [sys.executable, "-m", "napari_reg", "batch", "SHG", "HE", "--preset", "shg-bf"]
    began, peak, used = time.perf_counter(), 0, {}
    process = psutil.Popen([*command, "--out", "out"], cwd=root, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(own.memory_info().rss for own in family))
            used |= {own.pid: sum(own.cpu_times()[:2]) for own in family}
        time.sleep(0.2)
    seconds = time.perf_counter() - began
    with (root / "out" / "summary.csv").open(encoding="utf-8-sig") as file:
        passed = sum(row["status"] == "ok" for row in csv.DictReader(file))
    return (
        seconds,
        f"{passed} ok, {peak / 2**20:.0f} MiB, {sum(used.values()):.0f} processor seconds",
    )


def elastix(root: Path, count: int) -> np.ndarray:
    """Return the seconds for one core, by the clock and of the processor."""
    import itk

    settings = itk.ParameterObject.New()
    for model in ("rigid", "affine"):
        settings.AddParameterMap(settings.GetDefaultParameterMap(model))
    itk.image_from_array(np.zeros((8, 8), np.float32))  # itk loads its modules on first use
    itk.TransformixFilter[itk.Image[itk.F, 2]].New()
    (root / "elastix").mkdir()
    began = time.perf_counter(), time.process_time()
    for path in sorted((root / "SHG").iterdir())[:count]:
        shg, stain = (tifffile.imread(own).astype("f4") for own in (path, root / "HE" / path.name))
        images = map(itk.image_from_array, (shg, stain.mean(axis=-1)))
        found = itk.elastix_registration_method(
            *images, parameter_object=settings, log_to_console=False
        )[1]
        colours = [
            itk.array_from_image(itk.transformix_filter(itk.image_from_array(own.copy()), found))
            for own in np.moveaxis(stain, -1, 0)
        ]
        tifffile.imwrite(root / "elastix" / path.name, np.dstack(colours).clip(0, 255).astype("u1"))
    return np.subtract((time.perf_counter(), time.process_time()), began) / count


def next_pair(results: Path) -> list[float]:
    import napari
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    from napari_reg.batch import Batch
    from napari_reg.plugin.review.dock import open_batch_dock

    viewer = napari.Viewer()
    viewer.window.resize(1500, 900)
    dock = open_batch_dock(viewer)
    dock.setup.open_results(Batch.open(results))
    while not (dock.is_idle and dock.review.view and dock.review.view.shown):
        QTest.qWait(50)
    view, painted, waits = dock.review.view, [], []
    view.painted.connect(lambda: view.shown and painted.append(time.perf_counter()))
    for _ in range(10):
        QTest.qWait(500)
        painted.clear()
        began = time.perf_counter()
        QTest.keyClick(dock.review.list, Qt.Key.Key_A)
        while not painted:
            QTest.qWait(1)
        waits.append(painted[0] - began)
    dock.shut_down()
    viewer.close()
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="elastix on all, and ten times as many")
    parser.add_argument("--cores", type=int, default=200)
    options = parser.parse_args()
    count = options.cores
    print("| What | Measured | Note | Target |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        make_study(root := Path(scratch) / "study", count)
        seconds, note = ours(root)
        print(f"| {count} cores | {seconds:.1f} s | {note} | 60 s for 200 |", flush=True)
        if sys.platform != "linux" or os.environ.get("DISPLAY"):
            waits = 1000 * np.array(next_pair(root / "out"))
            print(
                f"| Next pair | {np.median(waits):.0f} ms | worst {waits.max():.0f} ms | 200 ms |"
            )
        tried = count if options.full else min(count, len(CORES))
        theirs, processor = count * elastix(root, tried)
        note = f"ours is {theirs / seconds:.1f}x as fast; {processor:.0f} processor seconds"
        note += f"; run on {tried}"
        print(f"| elastix script, {count} cores | {theirs:.1f} s | {note} | 2x |", flush=True)
        if options.full:
            make_study(root := Path(scratch) / "large", 10 * count)
            longer, note = ours(root)
            note += f"; {longer / seconds:.1f} times as long"
            print(f"| {10 * count} cores | {longer:.0f} s | {note} | 10 times, same memory |")


if __name__ == "__main__":
    main()
