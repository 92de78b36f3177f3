name: napari-reg
display_name: napari-reg
contributions:
  commands:
    - id: napari-reg.dock
      title: Register images
      python_name: napari_reg.plugin.dock:Dock
    - id: napari-reg.review
      title: Register and review a batch
      python_name: napari_reg.plugin.review.dock:BatchDock
    - id: napari-reg.shapes
      title: Register point clouds, surfaces and label maps
      python_name: napari_reg.plugin.shapes.dock:ShapesDock
    - id: napari-reg.read_shape
      title: Open a mesh or a point cloud
      python_name: napari_reg.plugin.shapes.layers:get_reader
    - id: napari-reg.creature
      title: Open two poses of a simulated animal
      python_name: napari_reg.plugin.shapes.layers:creature
    - id: napari-reg.read
      title: Open an image with its pixel size and orientation
      python_name: napari_reg.plugin.reader:get_reader
    - id: napari-reg.shg_bf
      title: Open the simulated SHG and H&E pair
      python_name: napari_reg.plugin.reader:shg_bf
    - id: napari-reg.mri_us
      title: Open the simulated ultrasound and MRI pair
      python_name: napari_reg.plugin.reader:mri_us
  widgets:
    - command: napari-reg.dock
      display_name: Register
    - command: napari-reg.review
      display_name: Batch
    - command: napari-reg.shapes
      display_name: Shapes
  readers:
    - command: napari-reg.read
      accepts_directories: true
      filename_patterns:
        - "*.tif"
        - "*.tiff"
        - "*.ome.tif"
        - "*.ome.tiff"
        - "*.btf"
        - "*.svs"
        - "*.ndpi"
        - "*.qptiff"
        - "*.ome.zarr"
        - "*.zarr"
        - "*.png"
        - "*.jpg"
        - "*.jpeg"
        - "*.nii.gz"
        - "*.nii"
        - "*.hdr"
        - "*.hdr.gz"
        - "*.img"
        - "*.img.gz"
        - "*.nrrd"
        - "*.nhdr"
        - "*.mha"
        - "*.mhd"
        - "*.mnc"
        - "*.mgz"
        - "*.mgh"
        - "*.dcm"
    - command: napari-reg.read_shape
      accepts_directories: false
      filename_patterns: ["*.ply", "*.obj", "*.off", "*.stl"]
  sample_data:
    - key: shg-bf
      display_name: SHG and bright-field (simulated)
      command: napari-reg.shg_bf
    - key: mri-us
      display_name: Ultrasound and MRI (simulated)
      command: napari-reg.mri_us
    - key: creature
      display_name: Two poses of an animal (simulated)
      command: napari-reg.creature
