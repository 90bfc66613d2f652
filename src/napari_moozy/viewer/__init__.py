"""The napari plugin: Qt-free state and layers, drawn by thin panels."""
