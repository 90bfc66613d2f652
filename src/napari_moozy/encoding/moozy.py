"""Run MOOZY's two networks over a case, for embeddings and heatmaps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from napari_moozy.encoding.device import Compute
from napari_moozy.encoding.patch_encoder import PatchEncoder
from napari_moozy.encoding.relevance import relevance, responds
from napari_moozy.errors import MoozyError
from napari_moozy.models.blocks import Summary
from napari_moozy.models.case_transformer import CaseTransformer
from napari_moozy.models.checkpoint import Networks
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.records import (
    MAP_KINDS,
    PATCH_SIZE,
    CaseEncoding,
    Floats,
    MapKind,
    ModelIdentity,
    PatchFeatures,
    Progress,
    Settings,
)


@dataclass(frozen=True)
class MoozyModel:
    identity: ModelIdentity
    patch_encoder: PatchEncoder
    networks: Networks
    patch_size: int = PATCH_SIZE

    @property
    def feature_width(self) -> int:
        return self.networks.slide_encoder.config.feat_dim

    def encode(
        self,
        slides: Mapping[str, PatchFeatures],
        settings: Settings,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding:
        with compute.running(), torch.inference_mode(False), torch.enable_grad():
            self.networks.slide_encoder.to(compute.device)
            self.networks.case_pooling.to(compute.device)
            return _CaseRun(self.networks, slides, settings, compute, progress).run()


class _CaseRun:
    """One case through the networks, holding the graph of at most one slide at a time."""

    def __init__(
        self,
        networks: Networks,
        slides: Mapping[str, PatchFeatures],
        settings: Settings,
        compute: Compute,
        progress: Progress,
    ) -> None:
        self.encoder, self.pooling = networks.slide_encoder, networks.case_pooling
        self.slides, self.compute, self.progress = slides, compute, progress
        self.heatmaps = settings.heatmaps
        self.tokens = {name: choose_tokens(it, settings.max_patches) for name, it in slides.items()}
        # The largest slide goes last and keeps its graph, which spares its second forward pass.
        *self.smaller, self.largest = sorted(slides, key=lambda name: len(self.tokens[name].rows))
        self.done = 0
        self.total = sum(self._cost(name) * self._passes(name) for name in slides)

    def run(self) -> CaseEncoding:
        summaries = {name: self._forward(name, graph=False)[1] for name in self.smaller}
        features, summaries[self.largest] = self._forward(self.largest, graph=self.heatmaps)
        embeddings = torch.stack([summaries[name].embedding.detach() for name in self.slides], 1)
        embeddings = embeddings.float().requires_grad_()
        with self.compute.autocast():
            case = self.pooling(embeddings)
        if not case.embedding.isfinite().all():
            raise MoozyError(
                f"The model gave no finite embedding for {', '.join(self.slides)}. Check that "
                "their features come from the model's patch encoder."
            )

        maps: dict[str, dict[MapKind, Floats]] = {name: {} for name in self.slides}
        if self.heatmaps:
            directions = self._case_directions(case, embeddings)
            largest = self.largest
            maps[largest] = self._maps(largest, features, summaries[largest], directions[largest])
            del features, summaries
            for name in self.smaller:
                maps[name] = self._maps(name, *self._forward(name, graph=True), directions[name])
        return CaseEncoding(
            _array(case.embedding[0]),
            _array(case.attention[0]),
            tuple(_array(embeddings[0])),
            tuple(maps.values()),
            _flat_map_warnings(maps),
        )

    def _forward(self, name: str, graph: bool) -> tuple[Tensor, Summary]:
        tokens, device = self.tokens[name], self.compute.device
        features = torch.from_numpy(self.slides[name].values[tokens.rows]).to(device)[None]
        positions = torch.from_numpy(tokens.positions).to(device)[None]

        def advance(queries: int) -> None:
            self.done += queries * len(tokens.rows)
            self.progress("Running the model (%)", 100 * self.done // max(1, self.total), 100)

        advance(0)
        with self.compute.autocast():
            return features, self.encoder(features.requires_grad_(graph), positions, advance)

    def _case_directions(self, case: Summary, embeddings: Tensor) -> dict[str, Tensor | None]:
        """For each slide, d phi(case) / d its embedding; None where phi is flat."""
        if isinstance(self.pooling, CaseTransformer) and not responds(
            self.pooling.norm, case.before_norm, case.embedding
        ):
            return dict.fromkeys(self.slides)
        (gradient,) = torch.autograd.grad(case.embedding, embeddings, case.embedding.detach())
        return dict(zip(self.slides, gradient.unbind(1), strict=True))

    def _maps(
        self, name: str, features: Tensor, summary: Summary, case_direction: Tensor | None
    ) -> dict[MapKind, Floats]:
        patches, rows = len(self.slides[name].grid), self.tokens[name].rows
        maps = {kind: np.full(patches, np.nan, np.float32) for kind in MAP_KINDS}
        maps["attention"][rows] = _array(summary.attention[0])
        wanted: dict[MapKind, Tensor | None] = {
            "relevance": summary.embedding.detach(),
            "case_relevance": case_direction,
        }
        directions = [
            (kind, direction)
            for kind, direction in wanted.items()
            if direction is not None and responds(self.encoder.norm, summary.before_norm, direction)
        ]
        while directions:
            kind, direction = directions.pop()
            values = relevance(features, summary.embedding, direction, keep_graph=bool(directions))
            maps[kind][rows] = _array(values[0])
        return maps

    def _cost(self, name: str) -> int:
        patches = len(self.tokens[name].rows)
        return self.encoder.queries_per_pass(patches) * patches

    def _passes(self, name: str) -> int:
        if not self.heatmaps:
            return 1
        return 3 if name == self.largest else 4


def _flat_map_warnings(maps: Mapping[str, Mapping[MapKind, Floats]]) -> tuple[str, ...]:
    flat = {kind for each in maps.values() for kind in each if np.isnan(each[kind]).all()}
    return tuple(
        f"No {kind} map was made: the length of this model's embedding does not respond to its "
        "input, so the map would show only rounding noise. Use the attention map."
        for kind in sorted(flat)
    )


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().float().cpu().numpy()
