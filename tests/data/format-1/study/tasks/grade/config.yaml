napari_moozy_format_version: 1
title: grade
dataset: study
task_type: classification
sample_col: case_id
