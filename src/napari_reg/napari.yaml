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
        - "*.ome.zarr"
        - "*.zarr"
        - "*.png"
        - "*.jpg"
        - "*.jpeg"
        - "*.nii.gz"
        - "*.nii"
        - "*.nrrd"
        - "*.nhdr"
        - "*.mha"
        - "*.mhd"
        - "*.mnc"
        - "*.mgz"
        - "*.mgh"
        - "*.dcm"
  sample_data:
    - key: shg-bf
      display_name: SHG and bright-field (simulated)
      command: napari-reg.shg_bf
    - key: mri-us
      display_name: Ultrasound and MRI (simulated)
      command: napari-reg.mri_us
