"""Masked self-distillation trains an encoder with no labels (DINO and iBOT)."""
