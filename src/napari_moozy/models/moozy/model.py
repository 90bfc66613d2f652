"""Run MOOZY's two networks over a case, for embeddings and heatmaps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_moozy.errors import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.blocks import Summary, recomputing_if_needed
from napari_moozy.models.layers.propagation import held_linear
from napari_moozy.models.moozy.case_transformer import CaseTransformer
from napari_moozy.models.moozy.checkpoint import Networks, moozy_networks
from napari_moozy.models.moozy.relevance import (
    attribution_target,
    gradient_times_input,
    gradients_on,
    responds,
)
from napari_moozy.models.predictions import CasePredictions, all_targets, as_array
from napari_moozy.models.protocol import SlideModel, Slides
from napari_moozy.models.tokens import Tokens, choose_tokens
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
        self.scale = networks.scale
        self.evidence_targets = all_targets(networks.heads)

    @classmethod
    def from_checkpoint(cls, contents: Mapping[str, Any]) -> "MoozyModel":
        """Build the model from a Stage 1 or Stage 2 checkpoint."""
        return cls(moozy_networks(contents))

    def encode(
        self, slides: Slides, options: AnalysisOptions, compute: Compute, progress: Progress
    ) -> CaseEncoding:
        """Embed a case, and map its relevance, its attention and any evidence that is asked for."""
        with compute.running(), torch.inference_mode(False), torch.enable_grad():
            for network in self.networks.parts:
                network.to(compute.device)
            run = partial(self._encode, slides, options, compute, progress)
            return recomputing_if_needed(run, self.networks.slide_encoder)

    def _encode(
        self, slides: Slides, options: AnalysisOptions, compute: Compute, progress: Progress
    ) -> CaseEncoding:
        # Evidence needs gradients of another kind, and so a run of its own.
        plain = replace(options, evidence=())
        if not options.evidence:
            return _CaseRun(self.networks, slides, plain, compute, progress).run()
        with held_linear(*self.networks.parts):
            only_evidence = replace(options, heatmaps=False)
            evidence = _CaseRun(self.networks, slides, only_evidence, compute, progress).run()
        if not options.heatmaps:
            return evidence
        encoding = _CaseRun(self.networks, slides, plain, compute, progress).run()
        pairs = zip(encoding.maps, evidence.maps, strict=True)
        return replace(encoding, maps=tuple({**maps, **signed} for maps, signed in pairs))

    def with_heads(self, heads: TaskHeads) -> "MoozyModel":
        """Give the same networks with other task heads."""
        return MoozyModel(replace(self.networks, heads=heads))

    def patch_tokens(
        self, slide: PatchFeatures, options: AnalysisOptions, compute: Compute, progress: Progress
    ) -> Floats:
        """Give the slide encoder's output [patches, d_model], with zero for unused patches."""
        tokens = choose_tokens(slide, options.max_patches).in_compact_order()
        encoder = self.networks.slide_encoder
        values = np.zeros((len(slide.grid), encoder.config.d_model), np.float32)
        with compute.running(), compute.autocast(), torch.no_grad():
            encoder.to(compute.device)
            inputs = _inputs(slide, tokens, compute.device)
            output = encoder.patch_tokens(*inputs, lambda _: progress("Making tokens", 0, 0))
        values[tokens.rows] = as_array(output[0])
        return values


class _Pass(NamedTuple):
    """A pass takes one slide through the slide encoder. Maps are gradients on its features."""

    features: Tensor
    summary: Summary


@dataclass
class _CaseRun:
    """This takes one case through the networks, and holds the graph of one slide at a time."""

    networks: Networks
    slides: Slides
    options: AnalysisOptions
    compute: Compute
    progress: Progress

    def __post_init__(self) -> None:
        self.encoder = self.networks.slide_encoder
        self.backward_passes = len(self.options.evidence) + (2 if self.options.heatmaps else 0)
        most = self.options.max_patches
        self.tokens = {
            name: choose_tokens(slide, most).in_compact_order()
            for name, slide in self.slides.items()
        }
        # The largest slide goes last and keeps its graph, which spares its second forward pass.
        by_size = sorted(self.slides, key=lambda name: len(self.tokens[name].rows))
        *self.smaller, self.largest = by_size
        self.done = 0
        self.total = sum(map(self._work, self.slides))

    def run(self) -> CaseEncoding:
        passes = {name: self._forward(name, graph=False) for name in self.smaller}
        passes[self.largest] = self._forward(self.largest, graph=self.backward_passes > 0)
        of_slides = [passes[name].summary.embedding.detach() for name in self.slides]
        embeddings = torch.stack(of_slides, 1).float().requires_grad_()
        with self.compute.autocast():
            case = CasePredictions(self.networks.heads, self.networks.case_pooling, embeddings)
        encoding = case.encoding(list(self.slides))

        maps: dict[str, Maps] = {name: {} for name in self.slides}
        if self.backward_passes:
            directions = self._directions(case)
            maps[self.largest] = self._maps(self.largest, passes.pop(self.largest), directions)
            for name in self.smaller:
                maps[name] = self._maps(name, self._forward(name, graph=True), directions)
        return replace(encoding, maps=tuple(maps.values()), warnings=_flat_map_warnings(maps))

    def _forward(self, name: str, graph: bool) -> _Pass:
        tokens = self.tokens[name]
        features, positions = _inputs(self.slides[name], tokens, self.compute.device)
        features.requires_grad_(graph)

        def advance(queries: int) -> None:
            if self.compute.device == "cuda":  # Its kernels have only been queued.
                torch.cuda.synchronize()
            self.done = min(self.total, self.done + queries * len(tokens.rows))
            self.progress(RUNNING, 100 * self.done // max(1, self.total), 100)

        advance(0)
        with self.compute.autocast():
            return _Pass(features, self.encoder(features, positions, advance))

    def _directions(self, outputs: CasePredictions) -> dict[str, Tensor]:
        """Give, for each map, the gradient of what it explains on the slide embeddings."""
        directions = outputs.evidence_directions(self.options.evidence)
        if not self.options.heatmaps:
            return directions
        directions["relevance"] = outputs.direction(attribution_target(outputs.slides))
        pooling, case = self.networks.case_pooling, outputs.case
        norm = pooling.norm if isinstance(pooling, CaseTransformer) else None
        if norm is None or responds(norm, case.before_norm, case.embedding):
            directions["case_relevance"] = outputs.direction(attribution_target(case.embedding))
        return directions

    def _maps(self, name: str, run: _Pass, directions: Mapping[str, Tensor]) -> Maps:
        features, summary = run
        rows = self.tokens[name].rows
        kinds = (*(_MAPS if self.options.heatmaps else ()), *directions)
        maps = {kind: np.full(len(self.slides[name].grid), np.nan, np.float32) for kind in kinds}
        if self.options.heatmaps:
            maps["attention"][rows] = as_array(summary.attention[0])
        index = list(self.slides).index(name)
        wanted = {
            kind: of_slides[:, index]
            for kind, of_slides in directions.items()
            if kind not in _MAPS
            or responds(self.encoder.norm, summary.before_norm, of_slides[:, index])
        }
        # A shared pass needs the portable attention, one type of float, and more memory.
        is_plain = self.compute.device == "cpu" and self.compute.precision != "bf16"
        share_passes = is_plain and not self.encoder.blocks[0].recompute
        gradients = gradients_on(features, summary.embedding, [*wanted.values()], share_passes)
        for kind, gradient in zip(wanted, gradients, strict=True):
            values = gradient_times_input(features, gradient, signed=kind not in _MAPS)
            if not values.isfinite().all():
                problem = f"The {kind} map of {name} is not finite. Use fp32, or the CPU."
                raise MoozyError(problem, settings=["precision", "device"])
            maps[kind][rows] = as_array(values)
        return maps

    def _work(self, name: str) -> int:
        """Count the query-key pairs of all of a slide's passes, by which progress is measured."""
        patches = len(self.tokens[name].rows)
        runs_again = self.backward_passes > 0 and name != self.largest
        passes = (2 if runs_again else 1) + self.backward_passes
        return self.encoder.queries_per_pass(patches) * patches * passes


def _inputs(slide: PatchFeatures, tokens: Tokens, device: str) -> tuple[Tensor, Tensor]:
    """Give the chosen patches' features and positions, as a batch of one on the device."""
    features = torch.from_numpy(slide.values[tokens.rows]).to(device)[None]
    return features, torch.from_numpy(tokens.positions).to(device)[None]


def _flat_map_warnings(maps: Mapping[str, Maps]) -> tuple[str, ...]:
    flat = {kind for slide in maps.values() for kind in slide if np.isnan(slide[kind]).all()}
    return tuple(
        f"No {kind} map was made: the length of this model's embedding does not respond to its "
        "input, so the map would show only rounding noise. Use the attention map."
        for kind in sorted(flat)
    )
