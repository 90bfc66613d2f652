"""These are self-distillation's losses, as sums that the update divides."""

from collections.abc import Sequence

import torch
from torch import Tensor


def sharpened(teacher_logits: Tensor, centre: Tensor, temperature: float) -> Tensor:
    """Give the teacher's centred distribution, P in Equations 3 and 4 of the MOOZY paper."""
    return ((teacher_logits.float() - centre) / temperature).softmax(-1)


def cls_loss(student_logits: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Give Equation 3 of the MOOZY paper, summed over slides.

    That is the mean cross-entropy over pairs of a teacher view and another student view. Both
    tensors are [slides, views, prototypes], with the global views first.
    """
    log_student = (student_logits.float() / temperature).log_softmax(-1)
    global_views, views = teacher.shape[1], log_student.shape[1]
    all_pairs = (teacher.sum(1) * log_student.sum(1)).sum()
    same_view = (teacher * log_student[:, :global_views]).sum()
    return (same_view - all_pairs) / (global_views * (views - 1))


def patch_loss(
    student_logits: Tensor, teacher: Tensor, masked_counts: Sequence[int], temperature: float
) -> Tensor:
    """Give Equation 4 of the MOOZY paper for each crop, summed over crops.

    The paper pools all masked tokens, but its authors' trainer takes a mean within each crop, as
    here. Both tensors are [masked tokens, prototypes], crop after crop.
    """
    counts = torch.tensor(masked_counts, device=teacher.device)
    of_tokens = -(teacher * (student_logits.float() / temperature).log_softmax(-1)).sum(-1)
    return (of_tokens / counts.repeat_interleave(counts)).sum()


def moved_centre(centre: Tensor, mean_logits: Tensor, momentum: float) -> Tensor:
    """Move the running mean of the teacher's logits, which keeps it from collapsing."""
    return centre.lerp(mean_logits.to(centre.dtype), 1 - momentum)
