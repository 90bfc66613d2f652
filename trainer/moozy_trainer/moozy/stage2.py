"""Stage 2 trains MOOZY's slide encoder, case transformer and task heads together, on labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from moozy_trainer.data.tokens import SlideTokens, dropout_of, end_to_end
from moozy_trainer.moozy.config import Stage2Recipe
from moozy_trainer.moozy.networks import new_encoder, new_pooling
from moozy_trainer.moozy.small_cohorts import in_authors_layout, start_undecided
from moozy_trainer.objectives.supervised.data import CaseSample, LabelledData
from moozy_trainer.objectives.supervised.stage import Supervised
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.layers.pooling import MeanPooling
from napari_moozy.models.moozy.case_transformer import CaseTransformer
from napari_moozy.models.moozy.checkpoint import Networks, checkpoint_contents
from napari_moozy.models.moozy.slide_encoder import SlideEncoder


class Stage2(Supervised):
    """This stage encodes each slide, and then pools them: Equations 5 and 6 of the MOOZY paper."""

    encoder: SlideEncoder
    pooling: CaseTransformer | MeanPooling

    def __init__(self, recipe: Stage2Recipe, data: LabelledData, init: Networks | None) -> None:
        files = [file for sample in data.training for slide in sample.slides for file in slide]
        encoder = new_encoder(recipe, data.corpus, files, init)
        pooling = new_pooling(recipe, init)
        heads = init.heads if init else None
        width = recipe.encoder.d_model
        super().__init__(recipe, data, width, heads, encoder=encoder, pooling=pooling)
        if recipe.start.as_mean:
            for task, head in zip(self.heads.tasks, self.heads.heads, strict=True):
                if not (heads and heads.kind == self.heads.kind and task in heads.tasks):
                    start_undecided(head)
        assert encoder.mask_token is not None
        encoder.mask_token.requires_grad_(False)

    def embed(self, cases: Sequence[CaseSample], seed: int | None) -> tuple[Tensor, Tensor]:
        """Encode the slides and pool them into their cases' embeddings. MOOZY adds no penalty."""
        slides = [slide for case in cases for slide in case.slides]
        encoded = _by_groups(
            _packs(slides, self._recipe.runtime.packed_patches),
            lambda pack: self._encode([slides[at] for at in pack], seed),
        )
        of_cases = encoded.split([len(case.slides) for case in cases])
        # A case's dropout depends on its number of slides, so only like cases share a batch.
        alike = defaultdict(list)
        for at, case in enumerate(cases):
            alike[len(case.slides)].append(at)

        def pool(group: list[int]) -> Tensor:
            draw = dropout_of(seed, [cases[at] for at in group], network=1)
            return self.pooling(torch.stack([of_cases[at] for at in group]), draw).embedding

        return _by_groups(list(alike.values()), pool), torch.zeros((), device=encoded.device)

    def _encode(self, slides: Sequence[SlideTokens], seed: int | None) -> Tensor:
        device, draw = self.encoder.norm.weight.device, dropout_of(seed, slides)
        features = end_to_end((slide.features for slide in slides), device)
        positions = end_to_end((slide.positions for slide in slides), device)
        if len(slides) == 1:
            return self.encoder(features[None], positions[None], draw=draw).embedding
        lengths = [len(slide.features) for slide in slides]
        return self.encoder.encode_packed(Crops(features, positions, lengths), draw)

    def export(self) -> dict[str, Any]:
        """Give both networks and the task heads, in the authors' Stage 2 layout."""
        corpus, encoder = self._data.corpus, in_authors_layout(self.encoder)
        heads = self.heads_in_units()
        return checkpoint_contents(
            Networks(encoder, self.pooling, corpus.encoder, heads, corpus.scale)
        )


def _packs(slides: Sequence[SlideTokens], patches: int) -> list[list[int]]:
    """Group slides of like size, as attention pads them all to the longest of their pass."""
    packs: list[list[int]] = []
    for at in sorted(range(len(slides)), key=lambda at: -len(slides[at].features)):
        if not packs or (len(packs[-1]) + 1) * len(slides[packs[-1][0]].features) > patches:
            packs.append([])
        packs[-1].append(at)
    return packs


def _by_groups(groups: list[list[int]], rows_of: Callable[[list[int]], Tensor]) -> Tensor:
    """Compute a row for each member, group by group, and put the rows in the members' order."""
    order = np.argsort(np.concatenate(groups))
    return torch.cat([rows_of(group) for group in groups])[order]
