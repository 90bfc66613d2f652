"""The networks and their weights: tensors in, tensors out."""
