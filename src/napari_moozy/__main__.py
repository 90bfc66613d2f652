"""``python -m napari_moozy`` runs the ``napari-moozy`` command."""

from napari_moozy.cli.main import main

if __name__ == "__main__":
    main()
