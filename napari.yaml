name: napari-moozy
display_name: MOOZY
categories: [Visualization]
contributions:
  commands:
    - id: napari-moozy.read_slide
      title: Open a whole-slide image
      python_name: napari_moozy.viewer.reader:slide_reader
    - id: napari-moozy.read_case
      title: Open a saved MOOZY case
      python_name: napari_moozy.viewer.reader:case_reader
    - id: napari-moozy.case_panel
      title: Case
      python_name: napari_moozy.viewer.panels.case.panel:CasePanel
    - id: napari-moozy.embedding_panel
      title: Embedding
      python_name: napari_moozy.viewer.panels.embedding:EmbeddingPanel
    - id: napari-moozy.cohort_panel
      title: Cohort
      python_name: napari_moozy.viewer.panels.cohort.panel:CohortPanel
    - id: napari-moozy.train_panel
      title: Train
      python_name: napari_moozy.viewer.panels.train.panel:TrainPanel
    - id: napari-moozy.synthetic_sample
      title: Open the synthetic case
      python_name: napari_moozy.viewer.reader:synthetic_sample
    - id: napari-moozy.skin_sample
      title: Download and open a real skin slide
      python_name: napari_moozy.viewer.reader:skin_sample
  readers:
    - command: napari-moozy.read_slide
      filename_patterns: ["*.svs", "*.ndpi", "*.scn", "*.bif", "*.tif", "*.tiff", "*.btf", "*.tf8",
        "*.qptiff", "*.mrxs", "*.dcm", "*.zarr", "*.png", "*.jpg", "*.jpeg"]
      accepts_directories: true
    - command: napari-moozy.read_case
      filename_patterns: ["*.moozy"]
      accepts_directories: true
  widgets:
    - command: napari-moozy.case_panel
      display_name: Case
    - command: napari-moozy.embedding_panel
      display_name: Embedding
    - command: napari-moozy.cohort_panel
      display_name: Cohort
    - command: napari-moozy.train_panel
      display_name: Train
  sample_data:
    - command: napari-moozy.synthetic_sample
      key: synthetic-case
      display_name: Synthetic H&E case (three slides)
    - command: napari-moozy.skin_sample
      key: cmu-1-small-region
      display_name: Skin H&E from OpenSlide (downloads 2 MB)
