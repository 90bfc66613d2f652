napari_moozy_format_version: 1
title: block
dataset: study
task_type: classification
sample_col: slide_id
