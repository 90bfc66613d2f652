"""Add an evidence map to a finished case, from its stored features."""

from collections.abc import Sequence
from dataclasses import replace

from napari_moozy.encoding.catalogue import load_model
from napari_moozy.encoding.device import choose_compute
from napari_moozy.encoding.model import Model
from napari_moozy.errors import MoozyError
from napari_moozy.records import Maps, Progress
from napari_moozy.store.case import CaseResult

_MAX_LISTED = 12


def require_targets(model: Model, targets: Sequence[str]) -> None:
    offered = model.evidence_targets
    for target in (target for target in targets if target not in offered):
        if not offered:
            raise MoozyError(
                f"The model {model.identity.name} has no task heads, so it has no evidence for "
                f"{target}. Use a model that Stage 2 of moozy-train made."
            )
        alike = [each for each in offered if each.partition("=")[0] == target.partition("=")[0]]
        raise MoozyError(
            f"The model {model.identity.name} has no evidence map called {target}. Choose among: "
            f"{', '.join((alike or offered)[:_MAX_LISTED])}."
        )


def evidence_maps(
    result: CaseResult, model_name: str, target: str, progress: Progress
) -> dict[str, Maps]:
    """By slide name."""
    model, made_by = load_model(model_name, progress=progress), result.provenance.model
    if model.identity.sha256 != made_by.sha256:
        raise MoozyError(
            f"This case was analysed with other weights ({made_by.name}). Choose that model, or "
            "analyse the case again."
        )
    settings = replace(result.provenance.settings, heatmaps=False, evidence=(target,))
    slides = {slide.name: slide.features for slide in result.slides}
    encoding = model.encode(slides, settings, choose_compute(), progress)
    return dict(zip(slides, encoding.maps, strict=True))
