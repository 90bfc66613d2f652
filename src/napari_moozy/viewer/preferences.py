"""Keep the user's choices between starts, in napari's settings for this plugin.

``napari.yaml`` declares them, and napari shows them under File > Preferences.
"""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari.settings import get_plugin_settings

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.store.files.cache_limit import MOST_GB, limit_gb, set_limit_gb
from napari_moozy.viewer.napari_compat import PLUGIN
from napari_moozy.viewer.session.readiness import Readiness
from napari_moozy.viewer.session.reading.record import Record
from napari_moozy.viewer.session.slides import Slides

_OPTIONS = ("model", "device", "precision")  # fields of AnalysisOptions
_CUTTING = ("magnification", "upsample", "tissue_sensitivity")  # These last only for one start.
_WEIGHTS_AT_START = os.environ.get(WEIGHTS_VARIABLE, "")


class Preferences:
    """This keeps a session's options and the preferences in step, both ways.

    Only what the user chose is kept. The options of a sample or a saved case last until a new case.
    """

    def __init__(self, slides: Slides, readiness: Readiness, record: Record) -> None:
        self._readiness = readiness
        self._cutting = {name: getattr(slides.case.options, name) for name in _CUTTING}
        self._case, self._settings = slides.case, get_plugin_settings(PLUGIN).analysis
        for name in (*_OPTIONS, "weights_folder"):
            self._apply(name)
            # Field by field: the dialog's event for the whole group does not say what changed.
            self._settings.events[name].connect(self._edited)
        with suppress(MoozyError):  # The commands share this one, so it is kept with the cache.
            self._settings.cache_gb = min(limit_gb(), MOST_GB)
        self._settings.events.cache_gb.connect(self._cache_size_edited)
        self._status = slides.status
        record.set_reader(self._settings.reader)  # Only now: each window may have its own reader.
        self._case.events.reader.connect(self._remember_reader)
        slides.options_chosen.connect(self._remember)
        self._case.started.connect(self._case_started)

    def _case_started(self) -> None:
        if self._case.result is None:
            self._apply("model")
            self._case.options = replace(self._case.options, **self._cutting)

    def _edited(self, event: Any) -> None:
        self._apply(event.type)

    def _remember_reader(self, name: str) -> None:
        self._settings.reader = name

    def _cache_size_edited(self, _: object) -> None:
        try:
            set_limit_gb(self._settings.cache_gb)
        except MoozyError as error:
            self._status.fail(f"The size of the cache is not changed. {error}")

    def _apply(self, name: str) -> None:
        value = getattr(self._settings, name).strip()
        if name == "weights_folder":  # The worker process and the trainer inherit it.
            os.environ[WEIGHTS_VARIABLE] = value or _WEIGHTS_AT_START
            self._readiness.follow_choices()
        elif value:
            self._case.options = replace(self._case.options, **{name: value})

    def _remember(self, chosen: dict[str, Any]) -> None:
        self._cutting |= {name: chosen[name] for name in _CUTTING if name in chosen}
        for name in chosen.keys() & set(_OPTIONS):
            setattr(self._settings, name, chosen[name])
