"""This package trains MOOZY: Stage 1 by self-distillation, and Stage 2 on labelled cases."""
