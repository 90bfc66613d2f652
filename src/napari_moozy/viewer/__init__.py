"""The napari plugin. A ``session`` holds the state, and the ``canvas`` and ``panels`` draw it."""
