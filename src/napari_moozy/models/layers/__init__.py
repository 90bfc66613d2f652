"""These layers are shared by the slide encoders."""
