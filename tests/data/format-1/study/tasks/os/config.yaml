napari_moozy_format_version: 1
title: os
dataset: study
task_type: survival
sample_col: case_id
time_col: time
event_col: event
