"""Run moozy-train as ``python -m moozy_trainer``."""

from moozy_trainer.cli import main

if __name__ == "__main__":
    main()
