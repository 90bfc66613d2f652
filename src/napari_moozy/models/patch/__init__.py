"""Patch encoders turn each patch's pixels into one feature vector."""
