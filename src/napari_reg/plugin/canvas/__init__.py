"""The overlay in napari's own canvas, as layers that hold just what is on screen.

They are 2D whatever the images are, and are drawn anew for each slice, so oblique volumes are cut
where they should be. The pair's own layers are hidden meanwhile, and shown again afterwards.
"""
