"""The napari-moozy command. Commands import late, so that --help answers at once."""
