"""This package holds the networks and reads their weights: tensors in, tensors out.

Each slide model has a folder of its own, and implements ``protocol.SlideModel``.
"""
