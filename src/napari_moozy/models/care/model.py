"""Run CARE over a case, for embeddings, regions and their maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.care.encoder import Encoded
from napari_moozy.models.care.subregions import choose_cells
from napari_moozy.models.device import Compute
from napari_moozy.models.heads import Head
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.layers.propagation import held_linear
from napari_moozy.models.predictions import (
    CasePredictions,
    all_targets,
    as_array,
    only_head,
    require_finite,
)
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.progress import RUNNING
from napari_moozy.records import (
    EVIDENCE,
    REGION_WEIGHT,
    ROI_ATTENTION,
    CaseEncoding,
    Floats,
    Ints,
    ModelIdentity,
    PatchFeatures,
    Progress,
    Settings,
)


@dataclass(frozen=True)
class CareModel:
    identity: ModelIdentity
    patch_encoder: PatchEncoder
    networks: CareNetworks

    @property
    def patch_size(self) -> int:
        return self.networks.patch_size

    @property
    def feature_width(self) -> int:
        return self.networks.slide_encoder.config.feat_dim

    @property
    def evidence_targets(self) -> list[str]:
        return all_targets(self.networks.heads)

    def encode(
        self,
        slides: Mapping[str, PatchFeatures],
        settings: Settings,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding:
        runs = []
        for number, slide in enumerate(slides.values()):
            run = self._run(slide, settings, compute, progress, (number, len(slides)))
            runs.append(replace(run, encoded=run.encoded._replace(tokens=torch.empty(0))))
        with compute.running(), torch.inference_mode(False), torch.enable_grad():
            embeddings = torch.stack([run.encoded.embeddings for run in runs], 1).float()
            case = self.networks.case_pooling(embeddings.requires_grad_())
            with held_linear(*self.networks.parts):
                predictions = CasePredictions(self.networks, case.embedding, embeddings)
            directions = {
                target: torch.autograd.grad(
                    predictions.score(target), embeddings, retain_graph=True
                )[0][0]
                for target in settings.evidence
            }
        require_finite(case.embedding, slides)
        maps = (
            (run.maps() if settings.heatmaps else {})
            | {EVIDENCE + target: run.evidence(each[at]) for target, each in directions.items()}
            for at, run in enumerate(runs)
        )
        mapped = runs if settings.heatmaps else []
        return CaseEncoding(
            as_array(case.embedding[0]),
            as_array(case.attention[0]),
            tuple(as_array(embeddings[0])),
            tuple(maps),
            predictions.listed(list(slides)),
            region_labels=tuple(run.regions() for run in mapped),
            region_embeddings=tuple(as_array(run.encoded.region_embeddings) for run in mapped),
        )

    def with_head(self, task: str, classes: tuple[str, ...], head: Head) -> "CareModel":
        return replace(self, networks=replace(self.networks, heads=only_head(task, classes, head)))

    def patch_tokens(
        self, slide: PatchFeatures, settings: Settings, compute: Compute, progress: Progress
    ) -> Floats:
        run = self._run(slide, settings, compute, progress, (0, 1))
        return run.by_row(run.encoded.tokens, 0)

    def _run(
        self,
        slide: PatchFeatures,
        settings: Settings,
        compute: Compute,
        progress: Progress,
        place: tuple[int, int],
    ) -> "_SlideRun":
        encoder, tokens = self.networks.slide_encoder, choose_cells(slide, settings.max_patches)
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
