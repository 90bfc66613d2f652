"""Give what a model's task heads say of a case, and the scores that evidence maps explain."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import EVIDENCE, evidence_target
from napari_moozy.models.head_losses import risk
from napari_moozy.models.heads import Head, Task, TaskHeads
from napari_moozy.models.layers.blocks import Summary
from napari_moozy.records import CaseEncoding, Floats, Prediction


class CasePredictions:
    """This pools slide embeddings [1, slides, width] into a case, and runs every head on that.

    A slide-level task sees each slide as a case.
    """

    def __init__(self, heads: TaskHeads | None, pooling: nn.Module, slides: Tensor) -> None:
        self.slides = slides
        self.case: Summary = pooling(slides)
        self._logits: dict[Task, Tensor] = {}
        if heads is None:
            return
        alone = pooling(slides.transpose(0, 1)).embedding
        for task, head in zip(heads.tasks, heads.heads, strict=True):
            embedding = self.case.embedding if task.level == "case" else alone
            # In bfloat16, a value of 170 could only move in steps of 1.
            with torch.autocast(embedding.device.type, enabled=False):
                self._logits[task] = head(embedding.float())

    def encoding(self, slide_names: Sequence[str]) -> CaseEncoding:
        """Give the embeddings and predictions as arrays, with no maps yet; or refuse NaN."""
        if not self.case.embedding.isfinite().all():
            raise MoozyError(
                f"The model gave no finite embedding for {', '.join(slide_names)}. Check that "
                "their features come from the model's patch encoder."
            )
        case = as_array(self.case.embedding[0]), as_array(self.case.attention[0])
        return CaseEncoding(*case, tuple(as_array(self.slides[0])), (), self._listed(slide_names))

    def direction(self, score: Tensor) -> Tensor:
        """Give a score's gradient on the slide embeddings, from which its map is traced back."""
        return torch.autograd.grad(score, self.slides, retain_graph=True)[0]

    def _listed(self, slide_names: Sequence[str]) -> tuple[Prediction, ...]:
        predictions = []
        for task, logits in self._logits.items():
            slides = [None] if task.level == "case" else slide_names
            for slide, outputs in zip(slides, logits.detach(), strict=True):
                if task.kind == "survival":
                    predictions.append(Prediction(task.name, slide, {}, float(risk(outputs))))
                elif task.kind == "regression":
                    predictions.append(Prediction(task.name, slide, {}, value=float(outputs)))
                else:
                    chances = dict(zip(task.classes, outputs.softmax(0).tolist(), strict=True))
                    predictions.append(Prediction(task.name, slide, chances))
        return tuple(predictions)

    def evidence_directions(self, targets: Iterable[str]) -> dict[str, Tensor]:
        """Give the ``direction`` of each target's score, by the name of its evidence map."""
        return {EVIDENCE + target: self.direction(self._score(target)) for target in targets}

    def _score(self, target: str) -> Tensor:
        """Give a class's log-odds, the risk or the value. Those of single slides add up."""
        task = next(task for task in self._logits if target in targets_of(task))
        logits = self._logits[task]
        if task.kind == "survival":
            return risk(logits).sum()
        if task.kind == "regression":
            return logits.sum()
        chosen = targets_of(task).index(target)
        others = torch.cat([logits[:, :chosen], logits[:, chosen + 1 :]], dim=1)
        return (logits[:, chosen] - others.logsumexp(1)).sum()


def only_head(task: Task, head: Head) -> TaskHeads:
    """Wrap one head, such as a probe's."""
    heads = TaskHeads((), "linear", 0)
    heads.tasks = (task,)
    heads.heads.append(head)
    return heads


def all_targets(heads: TaskHeads | None) -> list[str]:
    """List everything that an evidence map can explain with these heads."""
    return [target for task in (heads.tasks if heads else ()) for target in targets_of(task)]


def as_array(tensor: Tensor) -> Floats:
    """Give a tensor's values as a float32 NumPy array."""
    return tensor.detach().float().cpu().numpy()


def targets_of(task: Task) -> list[str]:
    """List what an evidence map can explain of a task: each class, or its one number."""
    return [evidence_target(task.name, name) for name in task.classes or [None]]
