name: napari-moozy
display_name: MOOZY
icon: napari_moozy.viewer:icon.svg
categories: [Visualization, IO, Annotation, Measurement, Image Processing, Dataset]
contributions:
  commands:
    - id: napari-moozy.read_slide
      title: Open a whole-slide image
      python_name: napari_moozy.viewer.reader:slide_reader
    - id: napari-moozy.read_case
      title: Open a saved MOOZY case
      python_name: napari_moozy.viewer.reader:case_reader
    - id: napari-moozy.read_outlines
      title: Import outlines as regions
      python_name: napari_moozy.viewer.reader:outline_reader
    - id: napari-moozy.case_panel
      title: Analyse and review a case
      python_name: napari_moozy.viewer.panels.case.panel:CasePanel
    - id: napari-moozy.embedding_panel
      title: Plot a case's patches
      python_name: napari_moozy.viewer.panels.embedding:EmbeddingPanel
    - id: napari-moozy.cohort_panel
      title: Map and evaluate a cohort
      python_name: napari_moozy.viewer.panels.cohort.panel:CohortPanel
    - id: napari-moozy.train_panel
      title: Train a model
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
        "*.qptiff", "*.mrxs", "*.dcm", "*.zarr", "*.png", "*.jpg", "*.jpeg",
        # These are not read, but get a message that says how to convert them.
        "*.czi", "*.vsi", "*.isyntax", "*.i2syntax", "*.kfb"]
      accepts_directories: true
    - command: napari-moozy.read_case
      filename_patterns: ["*.moozy"]
      accepts_directories: true
    - command: napari-moozy.read_outlines
      filename_patterns: ["*.geojson", "*.geojson.gz", "*.geojson.zip", "*.xml"]
      accepts_directories: false
  widgets:
    - command: napari-moozy.case_panel
      display_name: Case
      tabify: true
    - command: napari-moozy.embedding_panel
      display_name: Embedding
      default_dock_area: left
    - command: napari-moozy.cohort_panel
      display_name: Cohort
      tabify: true
    - command: napari-moozy.train_panel
      display_name: Train
      tabify: true
  sample_data:
    - command: napari-moozy.synthetic_sample
      key: synthetic-case
      display_name: Synthetic H&E case (three slides)
    - command: napari-moozy.skin_sample
      key: cmu-1-small-region
      display_name: Skin H&E from OpenSlide (downloads 2 MB)
  menus:
    napari/layers/annotate:
      - command: napari-moozy.case_panel
    napari/layers/visualize:
      - command: napari-moozy.embedding_panel
    napari/layers/classify:
      - command: napari-moozy.cohort_panel
      - command: napari-moozy.train_panel
  configurations:
    analysis:
      title: Analysis
      properties:
        model:
          title: Model
          description: A model's name, or the path of a checkpoint or a training run.
          type: string
          default: moozy
        device:
          title: Device
          description: Where the model runs. auto is CUDA or MPS if present, or else the CPU.
          type: string
          enum: [auto, cpu, cuda, mps]
          default: auto
        precision:
          title: Precision
          description: auto is bf16 on CUDA, or else fp32. fast and int8 are for the CPU, and are less exact.
          type: string
          enum: [auto, fp32, bf16, int8, fast]
          default: auto
        weights_folder:
          title: Weights folder
          description: A copy of the published weights, to use in place of downloading them.
          type: string
          default: ""
        reader:
          title: Reader
          description: The name that a new window signs verdicts and conclusions with.
          type: string
          default: ""
        cache_gb:
          title: Cache size (GB)
          description: Beyond this, the patch features that were used least lately are removed.
          type: number
          minimum: 0
          maximum: 1000000
          default: 20
