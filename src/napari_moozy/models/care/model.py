"""Run CARE over a case, for embeddings, regions and their maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_moozy.map_kinds import EVIDENCE, REGION_WEIGHT, ROI_ATTENTION
from napari_moozy.models.care.checkpoint import CareNetworks, care_networks
from napari_moozy.models.care.encoder import Encoded
from napari_moozy.models.care.subregions import choose_cells
from napari_moozy.models.device import Compute
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.layers.propagation import held_linear
from napari_moozy.models.predictions import CasePredictions, all_targets, as_array, require_finite
from napari_moozy.models.protocol import SlideModel
from napari_moozy.options import AnalysisOptions
from napari_moozy.progress import RUNNING
from napari_moozy.records import CaseEncoding, Floats, Ints, PatchFeatures, Progress


class CareModel(SlideModel):
    """This runs CARE's encoder on each slide, and takes the case to be their mean."""

    def __init__(self, networks: CareNetworks) -> None:
        self.networks = networks
        self.feature_width = networks.slide_encoder.config.feat_dim
        self.patch_encoder = networks.patch_encoder
        self.patch_size = networks.patch_size
        self.evidence_targets = all_targets(networks.heads)

    @classmethod
    def from_checkpoint(cls, contents: Mapping[str, Any]) -> "CareModel":
        return cls(care_networks(contents))

    def encode(
        self,
        slides: Mapping[str, PatchFeatures],
        options: AnalysisOptions,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding:
        runs, heads, pooling = [], self.networks.heads, self.networks.case_pooling
        for number, slide in enumerate(slides.values()):
            run = self._run(slide, options, compute, progress, (number, len(slides)))
            runs.append(replace(run, encoded=run.encoded._replace(tokens=torch.empty(0))))
        with compute.running(), torch.inference_mode(False), torch.enable_grad():
            embeddings = torch.stack([run.encoded.embeddings for run in runs], 1).float()
            case = pooling(embeddings.requires_grad_())
            with held_linear(*self.networks.parts):
                predictions = CasePredictions(heads, pooling, case.embedding, embeddings)
            directions = {
                target: torch.autograd.grad(
                    predictions.score(target), embeddings, retain_graph=True
                )[0][0]
                for target in options.evidence
            }
        require_finite(case.embedding, slides)
        maps = (
            (run.maps() if options.heatmaps else {})
            | {EVIDENCE + target: run.evidence(each[at]) for target, each in directions.items()}
            for at, run in enumerate(runs)
        )
        mapped = runs if options.heatmaps else []
        return CaseEncoding(
            as_array(case.embedding[0]),
            as_array(case.attention[0]),
            tuple(as_array(embeddings[0])),
            tuple(maps),
            predictions.listed(list(slides)),
            region_labels=tuple(run.regions() for run in mapped),
            region_embeddings=tuple(as_array(run.encoded.region_embeddings) for run in mapped),
        )

    def with_heads(self, heads: TaskHeads) -> "CareModel":
        return CareModel(replace(self.networks, heads=heads))

    def patch_tokens(
        self, slide: PatchFeatures, options: AnalysisOptions, compute: Compute, progress: Progress
    ) -> Floats:
        run = self._run(slide, options, compute, progress, (0, 1))
        return run.by_row(run.encoded.tokens, 0)

    def _run(
        self,
        slide: PatchFeatures,
        options: AnalysisOptions,
        compute: Compute,
        progress: Progress,
        place: tuple[int, int],
    ) -> "_SlideRun":
        encoder, tokens = self.networks.slide_encoder, choose_cells(slide, options.max_patches)
        blocks = encoder.config.window_layers + encoder.config.region_layers
        done = count(place[0] * blocks)

        def advance() -> None:
            progress(RUNNING, 100 * next(done) // (place[1] * blocks), 100)

        advance()
        with compute.running(), torch.inference_mode(False), torch.no_grad():
            for network in self.networks.parts:
                network.to(compute.device)
            features = torch.from_numpy(slide.values[tokens.rows]).to(compute.device)
            crops = Crops(features, torch.from_numpy(tokens.positions), [len(features)])
            with compute.autocast():
                return _SlideRun(
                    len(slide.grid), tokens.rows, encoder(crops, on_block=advance, attention=True)
                )


@dataclass(frozen=True, eq=False)
class _SlideRun:
    patches: int
    rows: Ints  # those that were used
    encoded: Encoded

    def by_row(self, values: Tensor, unused: float = np.nan) -> Floats:
        whole = np.full((self.patches, *values.shape[1:]), unused, np.float32)
        whole[self.rows] = as_array(values)
        return whole

    def regions(self) -> Ints:
        return self.by_row(self.encoded.region, -1).astype(np.int64)

    def maps(self) -> dict[str, Floats]:
        own = self.encoded
        assert own.attention is not None
        attention = torch.where(own.region == own.weights.argmax(), own.attention, torch.nan)
        return {
            REGION_WEIGHT: self.by_row(own.weights[own.region]),
            ROI_ATTENTION: self.by_row(attention),
        }

    def evidence(self, direction: Tensor) -> Floats:
        """The embedding is a weighted sum of regions. Each one's patches share its part."""
        own = self.encoded
        parts = own.weights * (own.region_embeddings.float() @ direction) / own.region.bincount()
        return self.by_row(parts[own.region])
