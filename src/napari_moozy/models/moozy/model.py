"""Run MOOZY's two networks over a case, for embeddings and heatmaps."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import EVIDENCE
from napari_moozy.models.device import Compute
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.blocks import Summary, recomputing_if_needed
from napari_moozy.models.layers.propagation import held_linear
from napari_moozy.models.moozy.case_transformer import CaseTransformer
from napari_moozy.models.moozy.checkpoint import Networks, moozy_networks
from napari_moozy.models.moozy.relevance import responds
from napari_moozy.models.predictions import CasePredictions, all_targets, as_array, require_finite
from napari_moozy.models.protocol import SlideModel
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.options import AnalysisOptions
from napari_moozy.progress import RUNNING
from napari_moozy.records import CaseEncoding, Floats, Maps, PatchFeatures, Progress

_MAPS = ("case_relevance", "relevance", "attention")


class MoozyModel(SlideModel):
    """This runs MOOZY's slide encoder on each slide, and its case transformer over them."""

    def __init__(self, networks: Networks) -> None:
        self.networks = networks
        self.feature_width = networks.slide_encoder.config.feat_dim
        self.patch_encoder = networks.patch_encoder
        self.evidence_targets = all_targets(networks.heads)

    @classmethod
    def from_checkpoint(cls, contents: Mapping[str, Any]) -> "MoozyModel":
        return cls(moozy_networks(contents))

    def encode(
        self,
        slides: Mapping[str, PatchFeatures],
        options: AnalysisOptions,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding:
        with compute.running(), torch.inference_mode(False), torch.enable_grad():
            for network in self.networks.parts:
                network.to(compute.device)
            run = partial(self._encode, slides, options, compute, progress)
            return recomputing_if_needed(run, self.networks.slide_encoder)

    def _encode(
        self,
        slides: Mapping[str, PatchFeatures],
        options: AnalysisOptions,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding:
        # Evidence needs gradients of another kind, and so a run of its own.
        plain = replace(options, evidence=())
        if not options.evidence:
            return _CaseRun(self.networks, slides, plain, compute, progress).run()
        with held_linear(*self.networks.parts):
            signed = replace(options, heatmaps=False)
            evidence = _CaseRun(self.networks, slides, signed, compute, progress).run()
        if not options.heatmaps:
            return evidence
        encoding = _CaseRun(self.networks, slides, plain, compute, progress).run()
        pairs = zip(encoding.maps, evidence.maps, strict=True)
        return replace(encoding, maps=tuple({**own, **more} for own, more in pairs))

    def with_heads(self, heads: TaskHeads) -> "MoozyModel":
        return MoozyModel(replace(self.networks, heads=heads))

    def patch_tokens(
        self, slide: PatchFeatures, options: AnalysisOptions, compute: Compute, progress: Progress
    ) -> Floats:
        tokens, encoder = choose_tokens(slide, options.max_patches), self.networks.slide_encoder
        values = np.zeros((len(slide.grid), encoder.config.d_model), np.float32)
        with compute.running(), compute.autocast(), torch.no_grad():
            features, positions = (
                torch.from_numpy(it).to(compute.device)[None]
                for it in (slide.values[tokens.rows], tokens.positions)
            )
            encoder.to(compute.device)
            output = encoder.patch_tokens(
                features, positions, lambda _: progress("Making tokens", 0, 0)
            )
        values[tokens.rows] = as_array(output[0])
        return values


class _Pass(NamedTuple):
    """One slide through the slide encoder, with the input that maps are gradients on."""

    features: Tensor
    summary: Summary


class _CaseRun:
    """One case through the networks, holding the graph of at most one slide at a time."""

    def __init__(
        self,
        networks: Networks,
        slides: Mapping[str, PatchFeatures],
        options: AnalysisOptions,
        compute: Compute,
        progress: Progress,
    ) -> None:
        self.networks, self.encoder = networks, networks.slide_encoder
        self.slides, self.options, self.compute, self.progress = (
            slides,
            options,
            compute,
            progress,
        )
        self.backward_passes = 2 * options.heatmaps + len(options.evidence)
        self.tokens = {name: choose_tokens(it, options.max_patches) for name, it in slides.items()}
        # The largest slide goes last and keeps its graph, which spares its second forward pass.
        *self.smaller, self.largest = sorted(slides, key=lambda name: len(self.tokens[name].rows))
        self.done = 0
        self.total = sum(self._cost(name) * self._passes(name) for name in slides)

    def run(self) -> CaseEncoding:
        passes = {name: self._forward(name, graph=False) for name in self.smaller}
        passes[self.largest] = self._forward(self.largest, graph=self.backward_passes > 0)
        embeddings = torch.stack(
            [passes[name].summary.embedding.detach() for name in self.slides], 1
        )
        embeddings = embeddings.float().requires_grad_()
        pooling = self.networks.case_pooling
        with self.compute.autocast():
            case = pooling(embeddings)
            predictions = CasePredictions(self.networks.heads, pooling, case.embedding, embeddings)
        require_finite(case.embedding, self.slides)

        maps: dict[str, Maps] = {name: {} for name in self.slides}
        if self.backward_passes:
            directions = self._directions(case, predictions, embeddings)
            maps[self.largest] = self._maps(self.largest, passes.pop(self.largest), directions)
            for name in self.smaller:
                maps[name] = self._maps(name, self._forward(name, graph=True), directions)
        return CaseEncoding(
            as_array(case.embedding[0]),
            as_array(case.attention[0]),
            tuple(as_array(embeddings[0])),
            tuple(maps.values()),
            predictions.listed(list(self.slides)),
            _flat_map_warnings(maps),
        )

    def _forward(self, name: str, graph: bool) -> _Pass:
        tokens, device = self.tokens[name], self.compute.device
        features = torch.from_numpy(self.slides[name].values[tokens.rows]).to(device)[None]
        features.requires_grad_(graph)
        positions = torch.from_numpy(tokens.positions).to(device)[None]

        def advance(queries: int) -> None:
            if device == "cuda":  # Its kernels have only been queued.
                torch.cuda.synchronize()
            self.done = min(self.total, self.done + queries * len(tokens.rows))
            self.progress(RUNNING, 100 * self.done // max(1, self.total), 100)

        advance(0)
        with self.compute.autocast():
            return _Pass(features, self.encoder(features, positions, advance))

    def _directions(
        self, case: Summary, predictions: CasePredictions, embeddings: Tensor
    ) -> dict[str, Tensor]:
        """For each map, the gradient of what it explains on the slide embeddings."""
        scores = {EVIDENCE + target: predictions.score(target) for target in self.options.evidence}
        pooling = self.networks.case_pooling
        is_flat = isinstance(pooling, CaseTransformer) and not responds(
            pooling.norm, case.before_norm, case.embedding
        )
        if self.options.heatmaps:
            scores["relevance"] = embeddings.square().sum() / 2
            if not is_flat:
                scores["case_relevance"] = case.embedding.square().sum() / 2
        return {
            kind: torch.autograd.grad(score, embeddings, retain_graph=True)[0]
            for kind, score in scores.items()
        }

    def _maps(self, name: str, run: _Pass, directions: Mapping[str, Tensor]) -> Maps:
        patches, rows = len(self.slides[name].grid), self.tokens[name].rows
        kinds = (*(_MAPS if self.options.heatmaps else ()), *directions)
        maps = {kind: np.full(patches, np.nan, np.float32) for kind in kinds}
        if self.options.heatmaps:
            maps["attention"][rows] = as_array(run.summary.attention[0])
        for number, (kind, of_slides) in enumerate(directions.items(), start=1):
            direction, is_evidence = (
                of_slides[:, list(self.slides).index(name)],
                kind not in _MAPS,
            )
            if not (is_evidence or responds(self.encoder.norm, run.summary.before_norm, direction)):
                continue
            (gradient,) = torch.autograd.grad(
                run.summary.embedding,
                run.features,
                direction,
                retain_graph=number < len(directions),
            )
            products = run.features.detach()[0] * gradient[0]
            if not products.isfinite().all():
                raise MoozyError(
                    f"The {kind} map of {name} is not finite. Use fp32, or the CPU.",
                    settings=["precision", "device"],
                )
            maps[kind][rows] = as_array((products if is_evidence else products.abs()).sum(-1))
        return maps

    def _cost(self, name: str) -> int:
        patches = len(self.tokens[name].rows)
        return self.encoder.queries_per_pass(patches) * patches

    def _passes(self, name: str) -> int:
        runs_again = self.backward_passes > 0 and name != self.largest
        return 1 + runs_again + self.backward_passes


def _flat_map_warnings(maps: Mapping[str, Maps]) -> tuple[str, ...]:
    flat = {kind for each in maps.values() for kind in each if np.isnan(each[kind]).all()}
    return tuple(
        f"No {kind} map was made: the length of this model's embedding does not respond to its "
        "input, so the map would show only rounding noise. Use the attention map."
        for kind in sorted(flat)
    )
