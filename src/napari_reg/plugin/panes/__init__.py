"""The views in which landmarks are placed. They take the canvas's place while they are open.

napari's canvas has one camera and one slice, so these are plain widgets, each with its own.
"""
