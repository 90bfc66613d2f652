"""Stage 1: masked self-distillation."""
