"""A slide and its patient's expression learn to find each other among a whole update's.

Every sample is a negative for every other, across micro-batches and ranks. So an update first
embeds them all with no graph, and finds the loss's gradient on each embedding. Each micro-batch
then runs again with the same dropout, and passes its part of that back (Gao et al., 2021).
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from moozy_trainer.care.config import AlignmentRecipe
from moozy_trainer.care.molecular import MolecularEncoder, two_layers
from moozy_trainer.care.networks import embed_slides, exported, new_care
from moozy_trainer.care.pairs import Pair, PairedData
from moozy_trainer.data.tokens import dropout_of
from moozy_trainer.engine.randomness import noise_seed
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.schedules import Timeline
from moozy_trainer.engine.stage import OwnRates, Stage
from moozy_trainer.networks import ready_for_training
from napari_moozy.models.care.checkpoint import CareNetworks

_MOST_SCALE = 100.0  # as in CLIP


def info_nce(embeddings: Tensor, patients: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Give the symmetric InfoNCE loss, and the share of slides that find their own profile.

    ``embeddings`` are [pairs, 2, width], the slide's first. A patient who comes twice, as one pass
    over the data ends, is not their own negative.
    """
    logits = scale * embeddings[:, 0] @ embeddings[:, 1].T
    partners = torch.arange(len(embeddings))
    logits = logits.masked_fill((patients[:, None] == patients).fill_diagonal_(False), -torch.inf)
    loss = (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2
    return loss, (logits.argmax(1) == partners).float().mean()


class Alignment(Stage):
    """This stage trains CARE's encoder and a molecular one into a shared space, as in CLIP."""

    loads_whole_update = leaves_parameters_unused = selects_by_validation = True

    def __init__(
        self, recipe: AlignmentRecipe, data: PairedData, init: CareNetworks | None
    ) -> None:
        super().__init__()
        self._recipe, self._data = recipe, data
        settings = recipe.contrast
        self.encoder = new_care(recipe, data.corpus, init)
        self.molecular = MolecularEncoder(len(data.genes), recipe.molecular)
        ready_for_training(self.molecular, recipe)
        self.slide_head = two_layers(recipe.encoder.d_model, settings.width)
        self.profile_head = two_layers(recipe.molecular.d_model, settings.width)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(settings.temperature)))
        self._frozen_steps = Timeline.of(recipe.train, len(data)).steps_in(settings.frozen_epochs)
        self._seed = self._count = 0
        self._is_frozen = False
        self._logged: dict[str, float] = {}
        self._scale_gradient = self._structuring = 0.0

    def own_rates(self) -> list[OwnRates]:
        """Give the slide encoder and the molecular encoder a learning rate each."""
        return [
            OwnRates(self.encoder, self._recipe.contrast.slide_lr),
            OwnRates(self.molecular, self._recipe.molecular.lr),
        ]

    def embed(self, pairs: Sequence[Pair], seed: int | None = None) -> tuple[Tensor, Tensor]:
        """Give unit embeddings [pairs, 2, width], and the slides' structuring losses [pairs]."""
        slides = [pair.slide for pair in pairs]
        draw = dropout_of(seed, slides, network=1)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self._is_frozen):
            of_slides, structuring = embed_slides(self.encoder, slides, seed)
            of_profiles = self.molecular([pair.profile for pair in pairs], draw)
        both = torch.stack([self.slide_head(of_slides), self.profile_head(of_profiles)], 1)
        return normalize(both.float(), dim=-1), structuring

    def begin_update(
        self, step: int, indices: Sequence[int], samples: Iterable[Pair], ranks: Ranks
    ) -> list[tuple[Pair, Tensor]]:
        """Embed the whole batch once, to find the contrastive loss's gradient for each pair."""
        self._seed = noise_seed(self._recipe.seed, step)
        self._is_frozen = step < self._frozen_steps
        self._count = len(indices)
        self._structuring = 0.0
        pairs = list(samples)
        embeddings, patients, is_mine = self._gathered(iter(pairs), self._seed, ranks)
        log_scale = self.log_scale.detach().cpu().requires_grad_()
        loss, found = info_nce(embeddings.requires_grad_(), patients, log_scale.exp())
        gradients, scale_gradient = torch.autograd.grad(loss, (embeddings, log_scale))
        self._scale_gradient = float(scale_gradient)
        self._logged = {"contrastive_loss": loss.item(), "retrieval": float(found)}
        return list(zip(pairs, gradients[is_mine].to(ranks.device), strict=True))

    def forward(self, samples: Sequence[tuple[Pair, Tensor]]) -> Tensor:
        """Embed these pairs again, and pass the gradients that were found back through them."""
        pairs, gradients = zip(*samples, strict=True)
        embeddings, structuring = self.embed(pairs, self._seed)
        share = len(pairs) / self._count
        # Its gradient is the contrastive loss's. Its value is replaced by this part of that loss.
        stand_in = (embeddings * torch.stack(gradients)).sum()
        stand_in = stand_in + share * self._scale_gradient * self.log_scale
        penalty = self._recipe.encoder.structuring_weight * structuring.sum() / self._count
        self._structuring += penalty.item()
        return stand_in - stand_in.detach() + share * self._logged["contrastive_loss"] + penalty

    def before_step(self) -> None:
        """Drop both encoders' gradients while they are frozen, so that only the heads learn."""
        if self._is_frozen:
            self.encoder.zero_grad(set_to_none=True)
            self.molecular.zero_grad(set_to_none=True)

    @torch.no_grad()
    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Bound the temperature, and give it with the update's losses."""
        temperature = float((-self.log_scale.clamp_(max=math.log(_MOST_SCALE))).exp())
        structuring = float(ranks.sum([self._structuring]))
        return self._logged | {"structuring_loss": structuring, "temperature": temperature}

    def validate(self, step: int, indices: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Give the held-out pairs' contrastive loss, and the share that find their partner."""
        pairs = map(self._data.load_validation, indices)
        embeddings, patients, _ = self._gathered(pairs, None, ranks)
        with torch.autocast("cpu", enabled=False):
            loss, found = info_nce(embeddings, patients, self.log_scale.cpu().exp())
        return {"loss": float(loss), "retrieval": float(found), "patients": len(patients)}

    def export(self) -> dict[str, Any]:
        """Give the slide encoder's checkpoint. The molecular encoder is left behind."""
        return exported(self.encoder, self._data.corpus)

    @torch.no_grad()
    def _gathered(
        self, pairs: Iterator[Pair], seed: int | None, ranks: Ranks
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give all ranks' embeddings and patients, on the CPU, and which are this rank's."""
        mine = []
        while some := list(islice(pairs, self._recipe.runtime.micro_batch)):
            with ranks.compute.autocast():
                embedded = self.embed(some, seed)[0].cpu().numpy()
            for embedding, pair in zip(embedded, some, strict=True):
                mine.append((embedding, pair.patient, ranks.rank))
        # A stop request can leave no pair at all, and the scores are then dropped.
        blank = torch.zeros(2, self._recipe.contrast.width).numpy(), 0, -1
        embeddings, patients, holders = zip(*(ranks.gather(mine) or [blank]), strict=True)
        stacked = torch.stack([torch.from_numpy(embedding) for embedding in embeddings])
        return stacked, torch.tensor(patients), torch.tensor(holders) == ranks.rank
