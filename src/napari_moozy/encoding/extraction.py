"""Turn a slide's patches into features, through the cache."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from napari_moozy.encoding.device import Compute
from napari_moozy.encoding.inputs import Planned
from napari_moozy.encoding.patch_encoder import PatchEncoder, PatchNetwork
from napari_moozy.errors import MoozyError
from napari_moozy.progress import ENCODING
from napari_moozy.records import (
    PATCH_SIZE,
    RAW_COLOUR,
    Floats,
    Ints,
    Mask,
    PatchFeatures,
    Pixels,
    Progress,
)
from napari_moozy.slides.patches import read_patches
from napari_moozy.store.atomic import require_writable
from napari_moozy.store.cache import MOVE_THE_CACHE, CachedFeatures, cache_folder

_GPU_BATCH = 64
_SAVE_EVERY_S = 5.0


def extract_features(
    plan: Planned, encoder: PatchEncoder, compute: Compute, progress: Progress
) -> PatchFeatures:
    """Compute whatever the cache lacks. However this stops, the next call carries on."""
    identity = encoder.identity(progress)
    cached = CachedFeatures.of(plan.source.fingerprint, plan.grid, identity, compute.precision)
    done = cached.read()
    rows = np.flatnonzero(plan.kept).tolist()
    is_cached = all(row in done for row in rows)
    if not is_cached:
        require_writable(cache_folder(), MOVE_THE_CACHE)
        _complete(done, cached, plan, encoder.network(progress), compute, progress)
    values = np.stack([done[row] for row in rows])
    if not is_cached and plan.kept.all():
        cached.merge(values)
    features = PatchFeatures(plan.grid.only(plan.kept), values, identity, plan.warnings, RAW_COLOUR)
    return _without_damaged(features, plan.source.path)


def _without_damaged(features: PatchFeatures, path: Path) -> PatchFeatures:
    damaged = np.isnan(features.values[:, 0])
    if damaged.all():
        raise MoozyError(f"Every patch of {path} is damaged. Copy it again, or rescan the slide.")
    if not damaged.any():
        return features
    skipped = (
        f"{damaged.sum():,} of its {len(damaged):,} patches lie on damaged tiles, and were skipped."
    )
    return replace(features.only(~damaged), warnings=(*features.warnings, skipped))


def output_width(network: PatchNetwork, compute: Compute) -> int:
    blank = np.full((1, PATCH_SIZE, PATCH_SIZE, 3), 255, np.uint8)
    return _encode(_placed(network, compute), blank, compute).shape[1]


def _complete(
    done: dict[int, Floats],
    cached: CachedFeatures,
    plan: Planned,
    network: PatchNetwork,
    compute: Compute,
    progress: Progress,
) -> None:
    what, patches = f"{ENCODING} {plan.source.path.name}", int(plan.kept.sum())
    wanted = plan.kept & ~np.isin(np.arange(len(plan.grid)), list(done))
    unwanted = len(done) + int(wanted.sum()) - patches
    progress(what, len(done) - unwanted, patches)
    unsaved: list[int] = []
    saved_at = time.monotonic()

    def save() -> None:
        rows = np.array(unsaved)
        unsaved.clear()
        if len(rows):
            cached.add(rows, np.stack([done[row] for row in rows]))

    try:
        with closing(_batches(plan, wanted, network, compute)) as batches:
            for rows, values in batches:
                done.update(zip(rows.tolist(), values, strict=True))
                unsaved.extend(rows.tolist())
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    save()
                    saved_at = time.monotonic()
                progress(what, len(done) - unwanted, patches)
    finally:
        save()


def _batches(
    plan: Planned, wanted: Mask, network: PatchNetwork, compute: Compute
) -> Generator[tuple[Ints, Floats], None, None]:
    assert plan.slide is not None
    network = _placed(network, compute)
    size = network.cpu_batch if compute.device == "cpu" else _GPU_BATCH
    with closing(read_patches(plan.slide, plan.grid, wanted)) as blocks:
        for rows, pixels, damaged in blocks:
            for start in range(0, len(rows), size):
                values = _encode(network, pixels[start : start + size], compute)
                if not np.isfinite(values).all():
                    raise MoozyError(
                        f"The patch encoder gave NaN for {plan.source.path}. Check its weights, "
                        "or use --precision fp32."
                    )
                values[damaged[start : start + size]] = np.nan
                yield rows[start : start + size], values


def _placed(network: PatchNetwork, compute: Compute) -> PatchNetwork:
    with compute.running():
        return network.to(compute.device)


def _encode(network: PatchNetwork, patches: Pixels, compute: Compute) -> Floats:
    with compute.running(), compute.autocast(), torch.no_grad():
        return network(network.prepare(patches).to(compute.device)).float().cpu().numpy()
