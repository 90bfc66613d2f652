"""Take a case's features from its files, if they fit the model, and say where they are doubtful."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.pipeline.loading import Model
from napari_moozy.pipeline.other_tools.bag_files import bag_grid, read_bag_file
from napari_moozy.pipeline.other_tools.pairing import on_slide
from napari_moozy.pipeline.plan import SlidePlan
from napari_moozy.records import Cutting, PatchFeatures, PatchGrid, Progress, Source
from napari_moozy.slides.checks import upsampling_doubts
from napari_moozy.store.bags import grid_of_features, is_bag
from napari_moozy.store.coordinates import is_in_microns
from napari_moozy.store.encoder_names import UNNAMED, stored_encoder_name
from napari_moozy.store.encoder_presets import PRESETS
from napari_moozy.store.features import read_features, widths_in
from napari_moozy.store.files.watch import Watch
from napari_moozy.store.fingerprint import fingerprint, size_of
from napari_moozy.tables.mpp import MppChoices

_SCALE_TOLERANCE = 0.05


def plan_feature_file(
    path: Path, sizes: MppChoices, takes_bags: bool, progress: Progress
) -> SlidePlan:
    """Read where a feature file's patches lie, and refuse a bag unless those are taken."""
    watch = Watch(path)
    mpp, needs_mpp = sizes.by_path.get(path, sizes.fallback), is_in_microns(path)
    if path in sizes.by_path and not needs_mpp:
        raise MoozyError(f"{path} holds features, whose pixel size is settled. Extract them again.")
    if takes_bags and (is_bag(path) or (needs_mpp and mpp is None)):
        grid = bag_grid(path)
    else:
        grid, _ = grid_of_features(path, mpp)
    source = Source(path.resolve(), "features", fingerprint(path, progress), size_of(path))
    return SlidePlan(source, None, grid, watch)


def stored_features(plan: SlidePlan, model: Model, cutting: Cutting) -> PatchFeatures:
    """Read the features of a feature file, or of the file that a slide is paired with."""
    path, encoder = plan.source.patches_file or plan.source.path, model.patch_encoder.name
    if plan.grid.has_coordinates:
        features = read_features(path, encoder, plan.grid.mpp)
    else:
        features = read_bag_file(path, encoder)
    plan.watch.require_undisturbed()
    if plan.slide is not None:
        features = replace(features, grid=on_slide(features.grid, plan.grid))
    if plan.annotations:
        features = features.only(plan.kept)
        if (others := features.passed_over_xy) is not None:
            inside = kept_patches(replace(features.grid, level0_xy=others), plan.annotations)
            features = replace(features, passed_over_xy=others[inside] if inside.any() else None)
    if not (features.encoder and model.takes_any_features):  # Other tools may pool otherwise.
        require_fitting_width(features.values.shape[1], model, f"{path} holds")
    warnings = (*features.warnings, *plan.warnings, *_scale_doubts(features.grid, cutting))
    return replace(features, warnings=tuple(dict.fromkeys(warnings)))


def has_fitting_features(plan: SlidePlan, model: Model) -> bool:
    """Tell whether a slide is paired with a file whose features the model can use."""
    widths = widths_in(plan.source.patches_file) if plan.source.patches_file else {}
    if (width := widths.get(stored_encoder_name(model.patch_encoder.name))) is not None:
        return model.slide_model.feature_width in (None, width)
    return None in widths and _needed_width(model) in (None, widths[None])


def encoding_doubts(plan: SlidePlan, model: Model, cutting: Cutting) -> Iterator[str]:
    """Warn of a file whose features are passed over, or whose patches are of another scale."""
    if plan.source.patches_file is None:
        return
    if widths := widths_in(plan.source.patches_file):
        held = ", ".join(f"{name or 'no named encoder'} ({widths[name]} wide)" for name in widths)
        anew = f"encoded anew with {model.patch_encoder.name}"
        yield f"Its file of patches has features from {held}, so they were {anew}."
    for doubt in _scale_doubts(plan.grid, cutting):
        yield f"{doubt} That is once they are resized to the encoder's {cutting.patch_size} pixels."
    yield from upsampling_doubts(plan.grid)


def require_fitting_width(width: int, model: Model, source_gives: str) -> None:
    """Refuse features of another width than the model takes."""
    if (needed := _needed_width(model)) in (None, width):
        return
    problem = f"{source_gives} features of width {width}, but"
    if model.takes_any_features:
        encoder = model.patch_encoder.name
        others = "the other files'" if encoder.startswith(UNNAMED) else f"those of {encoder}"
        raise MoozyError(f"{problem} {others} are {needed} wide. Give one patch encoder's.")
    raise MoozyError(
        f"{problem} the model {model.identity.name} needs {needed}. Use its own patch encoder, "
        f"{model.own_encoder_name}."
    )


def _needed_width(model: Model) -> int | None:
    """Give the slide network's width, or with none that of the patch encoder, if it is known."""
    encoder = model.patch_encoder.name
    if not model.takes_any_features:
        return model.slide_model.feature_width
    if encoder in PRESETS:
        return PRESETS[encoder].width
    width = encoder.removeprefix(UNNAMED)
    return int(width) if width.isdecimal() else None


def _scale_doubts(grid: PatchGrid, cutting: Cutting) -> Iterator[str]:
    size, power = grid.patch_size, grid.target_magnification
    if size not in (None, cutting.patch_size):
        yield f"Its patches are {size} pixels; the model's are {cutting.patch_size}."
    if power and not math.isclose(power, cutting.magnification, rel_tol=_SCALE_TOLERANCE):
        yield f"Its patches are at {power:.3g}x; the case is set to {cutting.magnification}x."
