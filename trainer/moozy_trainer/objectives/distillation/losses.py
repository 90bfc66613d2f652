"""Self-distillation's losses, as sums that the update divides."""

from collections.abc import Sequence

import torch
from torch import Tensor


def sharpened(teacher_logits: Tensor, centre: Tensor, temperature: float) -> Tensor:
    return ((teacher_logits.float() - centre) / temperature).softmax(-1)


def cls_loss(student_logits: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Summed over slides; the mean over pairs of a teacher view and another student view.

    Both are [slides, views, prototypes], with the global views first.
    """
    log_student = (student_logits.float() / temperature).log_softmax(-1)
    global_views, views = teacher.shape[1], log_student.shape[1]
    all_pairs = (teacher.sum(1) * log_student.sum(1)).sum()
    same_view = (teacher * log_student[:, :global_views]).sum()
    return (same_view - all_pairs) / (global_views * (views - 1))


def patch_loss(
    student_logits: Tensor, teacher: Tensor, masked_counts: Sequence[int], temperature: float
) -> Tensor:
    """Summed over crops; the mean over each one's masked tokens, [tokens, prototypes] in all."""
    counts = torch.tensor(masked_counts, device=teacher.device)
    of_tokens = -(teacher * (student_logits.float() / temperature).log_softmax(-1)).sum(-1)
    return (of_tokens / counts.repeat_interleave(counts)).sum()


def moved_centre(centre: Tensor, mean_logits: Tensor, momentum: float) -> Tensor:
    return centre.lerp(mean_logits.to(centre.dtype), 1 - momentum)
