from napari_reg.io.spaces import in_one_dimension as in_one_dimension
