"""Between napari's layers and the engine's images. napari's z, y, x order stops here."""
