"""This package is the napari-moozy command. It imports late, so that --help answers at once."""
