"""Regenerate the synthetic three-slide case in sample_data/."""

import argparse
from pathlib import Path

import PIL.Image

from napari_moozy.samples.synthetic import SyntheticSlide, write_slide

SAMPLE_FOLDER = Path(__file__).resolve().parents[1] / "sample_data"
JPEG_QUALITY = 52  # The case ships in the wheel, and must stay under 14 MB.
MASK_DOWNSAMPLE = 32
SLIDES = {
    "synthetic-A1": SyntheticSlide(9984, 7424, seed=0, lesion_share=0.3, fat_share=0.14),
    "synthetic-A2": SyntheticSlide(7936, 7424, seed=7, lesion_share=0, fat_share=0.47),
    "synthetic-A3": SyntheticSlide(
        5120, 7424, seed=3, lesion_share=0.08, fat_share=0.12, specimen="cores"
    ),
}


def main() -> None:
    """Write each slide, and the mask of its lesion beside it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE_FOLDER)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, slide in SLIDES.items():
        path = folder / f"{name}.tif"
        write_slide(slide, path, quality=JPEG_QUALITY)
        mask = PIL.Image.fromarray(slide.lesion_mask(MASK_DOWNSAMPLE)).convert("L")
        mask.save(folder / f"{name}.lesion.png", optimize=True)
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
