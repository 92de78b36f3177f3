import numpy as np
from scipy import ndimage

import napari_reg as nr


def bent_pairs(folder, count=3):
    """Write textures under smooth deformations, with landmarks, and return their table."""
    rows = ["fixed,moving,landmarks"]
    for seed in range(count):
        random = np.random.default_rng(seed)
        moving = nr.Image(ndimage.gaussian_filter(random.random((64, 64)), 1.5).astype("float32"))
        vectors = 45 * ndimage.gaussian_filter(random.normal(size=(2, 64, 64)), (0, 7, 7))
        truth = nr.DisplacementField(moving.grid, vectors)
        points = random.uniform(10, 54, (30, 2))
        nr.write_image(nr.resample(moving, truth, onto=moving.grid), folder / f"f{seed}.tif")
        nr.write_image(moving, folder / f"m{seed}.tif")
        nr.write_landmarks(nr.Landmarks(points, truth(points)), folder / f"{seed}.csv")
        rows.append(f"f{seed}.tif,m{seed}.tif,{seed}.csv")
    (folder / "pairs.csv").write_text("\n".join(rows))
    return folder / "pairs.csv"
