"""This package trains CARE: by self-distillation, against expression, and on labels."""
