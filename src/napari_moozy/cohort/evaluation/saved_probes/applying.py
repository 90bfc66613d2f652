"""Load a saved probe and apply it, refusing embeddings unlike those it was fitted to."""

from pathlib import Path

import numpy as np

from napari_moozy.cohort.evaluation.predictors.fitting import predictions
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats
from napari_moozy.store.cohort import Method
from napari_moozy.store.probe import Probe, load_probe


def probe_for(path: Path, method: Method) -> Probe:
    """Load a probe, and refuse one that was fitted to embeddings of another method."""
    probe = load_probe(path)
    if difference := probe.method.difference(method):
        raise MoozyError(
            f"{path} was fitted to embeddings of {difference}. Analyse the slides that way, or fit "
            "another probe."
        )
    return probe


def apply_probe(probe: Probe, embeddings: Floats) -> np.ndarray:
    """Give a probe's chances, risk or value for each embedding."""
    if embeddings.shape[1] != probe.width:  # Features of no named encoder can be of any.
        raise MoozyError(
            f"The probe of {probe.task} takes embeddings that are {probe.width} wide, and these "
            f"are {embeddings.shape[1]}. Give features of the encoder that it was fitted to."
        )
    return predictions(probe.kind, probe.arrays, embeddings)
