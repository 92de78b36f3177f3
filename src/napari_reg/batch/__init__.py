"""Many pairs: running them here or on a cluster, keeping track of them, and exporting them."""

from napari_reg.batch.curvealign import export_curvealign
from napari_reg.batch.folder import Batch, Row
from napari_reg.batch.running import BatchProgress, register_batch, run_batch
from napari_reg.batch.series import export_series, register_series

__all__ = [
    "Batch",
    "BatchProgress",
    "Row",
    "export_curvealign",
    "export_series",
    "register_batch",
    "register_series",
    "run_batch",
]
