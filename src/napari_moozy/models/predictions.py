"""What a model's task heads say of a case, and the scores that evidence maps explain."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import evidence_target
from napari_moozy.models.head_losses import risk
from napari_moozy.models.heads import Head, Task, TaskHeads
from napari_moozy.records import Floats, Prediction


class CasePredictions:
    """From slide embeddings [1, slides, width]. A slide-level task sees each slide as a case."""

    def __init__(
        self, heads: TaskHeads | None, pooling: nn.Module, case_embedding: Tensor, slides: Tensor
    ) -> None:
        self._logits: dict[Task, Tensor] = {}
        if heads is None:
            return
        alone = pooling(slides.transpose(0, 1)).embedding
        for task, head in zip(heads.tasks, heads.heads, strict=True):
            self._logits[task] = head(case_embedding if task.level == "case" else alone).float()

    def listed(self, slide_names: Sequence[str]) -> tuple[Prediction, ...]:
        predictions = []
        for task, logits in self._logits.items():
            subjects = [None] if task.level == "case" else slide_names
            for slide, own in zip(subjects, logits.detach(), strict=True):
                if task.kind == "survival":
                    predictions.append(Prediction(task.name, slide, {}, float(risk(own))))
                else:
                    chances = dict(zip(task.classes, own.softmax(0).tolist(), strict=True))
                    predictions.append(Prediction(task.name, slide, chances))
        return tuple(predictions)

    def score(self, target: str) -> Tensor:
        """A class's log-odds, or the risk. Slides' scores add up, each depending on its own."""
        task = next(task for task in self._logits if target in targets_of(task))
        logits = self._logits[task]
        if task.kind == "survival":
            return risk(logits).sum()
        chosen = targets_of(task).index(target)
        others = torch.cat([logits[:, :chosen], logits[:, chosen + 1 :]], dim=1)
        return (logits[:, chosen] - others.logsumexp(1)).sum()


def only_head(task: str, classes: tuple[str, ...], head: Head) -> TaskHeads:
    heads = TaskHeads((), "linear", 0)
    heads.tasks = (Task(task, "classification" if classes else "survival", "case", classes),)
    heads.heads.append(head)
    return heads


def all_targets(heads: TaskHeads | None) -> list[str]:
    return [target for task in (heads.tasks if heads else ()) for target in targets_of(task)]


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().float().cpu().numpy()


def require_finite(embedding: Tensor, slides: Iterable[str]) -> None:
    if not embedding.isfinite().all():
        raise MoozyError(
            f"The model gave no finite embedding for {', '.join(slides)}. Check that their "
            "features come from the model's patch encoder."
        )


def targets_of(task: Task) -> list[str]:
    return [evidence_target(task.name, name) for name in task.classes or [None]]
