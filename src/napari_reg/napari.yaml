name: napari-reg
display_name: napari-reg
contributions: {}
