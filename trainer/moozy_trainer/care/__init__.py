"""CARE's training: self-distillation, molecular alignment and fine-tuning."""
