"""Today's results as plain data, to compare with what the release recorded.

The keys are those of the recorded files and never change. The attributes that fill them may.
"""

import hashlib
import json

import numpy as np

_LEAST_SCALE = 0.1  # of a lone number, which may be a small difference of large ones


def outputs_of(case):
    """What a model and its probes computed. It reads only the public attributes."""
    return {
        "embedding": case.embedding,
        "slide_attention": case.slide_attention,
        "slide_shares": case.slide_shares,
        "predictions": [
            _named(it, "task slide probabilities risk basis") for it in case.predictions
        ],
        "slides": [
            _named(it, "name embedding maps region region_embeddings") for it in case.slides
        ],
    }


def contents_of(case):
    """The rest of what a case folder holds."""
    made = case.provenance
    return {
        "case_id": case.case_id,
        "warnings": case.warnings,
        "slides": [
            {
                "source": _named(it.source, "kind fingerprint size_bytes mpp_source"),
                "features": features_of(it),
                "regions": [_named(own, "id slide role name level0_wkt") for own in it.annotations],
            }
            for it in case.slides
        ],
        "model": _named(made.model, "name sha256 caveat"),
        "patch_encoder": _named(made.patch_encoder, "name sha256"),
        "settings": _named(
            made.settings,
            "magnification max_patches heatmaps device precision evidence tissue_sensitivity",
        ),
        "package_version": made.package_version,
        "projections": {
            source: _named(it, "method xy slide_index patch_index cluster")
            for source, it in case.projections.items()
        },
        "pictures": {name: _checksum(png) for name, png in case.pictures.items()},
    }


def features_of(slide):
    features = slide.features
    return {
        "values": _checksum(features.values.tobytes()),
        "encoder": _named(features.encoder, "name sha256"),
        **_named(features, "warnings colour"),
        **_named(features.grid, "level0_xy level0_side patch_size mpp scan_origin_xy"),
        **_named(features.grid, "level0_magnification target_magnification"),
    }


def metrics_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def plain(tree):
    """As JSON holds it, with null for NaN."""
    if isinstance(tree, np.ndarray):
        return plain(tree.tolist())
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [plain(value) for value in tree]
    return None if isinstance(tree, float) and np.isnan(tree) else tree


def assert_holds(today, released, tolerance=1e-6):
    """Every released key is there with its value. Today may have more keys.

    The tolerance is a share of a number's size, or of the largest in its array.
    """
    lost = list(_differences(plain(today), released, tolerance, ""))
    assert not lost, "\n".join([f"{len(lost)} difference(s) from the release:", *lost[:20]])


def _differences(today, released, tolerance, where, scale=_LEAST_SCALE):
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from _differences(today[key], value, tolerance, f"{where}/{key}")
            else:
                yield f"{where}/{key} was released, and is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(today) == len(released):
        scale = max((abs(it) for it in released if isinstance(it, float)), default=0)
        for index, pair in enumerate(zip(today, released, strict=True)):
            yield from _differences(*pair, tolerance, f"{where}[{index}]", scale)
    elif today != released and not _is_close(today, released, tolerance, scale):
        yield f"{where} was {released!r}, and is now {today!r}"


def _is_close(today, released, tolerance, scale):
    are_floats = isinstance(today, float) and isinstance(released, float)
    return are_floats and abs(today - released) <= tolerance * max(scale, abs(released))


def _named(record, names):
    return {name: getattr(record, name) for name in names.split()}


def _checksum(contents):
    return hashlib.sha256(contents).hexdigest()[:16]
