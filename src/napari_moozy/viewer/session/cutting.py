"""Find how the chosen model wants its slides cut, without loading it into the window."""

import threading
from dataclasses import replace

from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.records import Cutting, Progress
from napari_moozy.viewer.background.worker.call import WorkerCall

_ASKING = threading.Lock()  # The slides are checked side by side, and one answer serves them all.
_OWN_CUTTINGS: dict[tuple[str, str | None], Cutting] = {}


def scale_source(options: AnalysisOptions) -> tuple[str, str | None] | None:
    """Give the model and encoder that decide the patches' scale, or None for the usual scale."""
    is_usual = options.model in MODELS and options.patch_encoder is None
    return None if is_usual else (options.model, options.patch_encoder)


def cutting_for(options: AnalysisOptions, progress: Progress) -> Cutting:
    """Complete the options with the model's own scale. This can be slow, so call it from a job."""
    if (source := scale_source(options)) is None:
        return Cutting.of(options)
    with _ASKING:
        if source not in _OWN_CUTTINGS:
            plain = replace(options, magnification=None)
            ask = WorkerCall("napari_moozy.pipeline.loading:own_cutting", plain)
            try:
                _OWN_CUTTINGS[source] = ask(progress)
            except MoozyError:  # That is no fault of the slide's, and the analysis will report it.
                return Cutting.of(options)
    own = _OWN_CUTTINGS[source]
    return Cutting.of(options, own.patch_size, own.magnification)
