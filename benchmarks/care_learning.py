"""Measure what the CARE demo learned, on generated patients that its training never saw."""

import argparse
from pathlib import Path

import numpy as np
import torch
from harness import verdict

from napari_moozy import analyze_case, load_model
from napari_moozy.map_kinds import REGION_WEIGHT
from napari_moozy.models.care.subregions import cells_of, choose_cells
from napari_moozy.records import no_progress
from napari_moozy.samples.expression import LESION, profiled_slide, tissue_types


def purity(groups: np.ndarray, types: np.ndarray) -> float:
    """Give the share of patches that are of their group's commonest type."""
    return sum(np.bincount(types[groups == group]).max() for group in np.unique(groups)) / len(
        types
    )


def regions(run: Path, files: list[Path]) -> None:
    """Print how pure a run's regions are beside fixed windows, and how they find the lesion."""
    model = load_model(run)
    purities, counts, lesions = [], [], []
    for file in files:
        (slide,) = analyze_case(file, model, device="cpu").slides
        types = tissue_types(profiled_slide(int(file.stem.split("-")[1]))[1], slide.features.grid)
        cells = cells_of(slide.features.grid)
        windows = np.unique((cells - cells.min(axis=0)) // 8, axis=0, return_inverse=True)[1]
        purities.append((purity(slide.region, types), purity(windows, types)))
        counts.append((slide.region.max() + 1, windows.max() + 1))
        if (is_lesion := types == LESION).any():
            of_interest = slide.region == slide.region[slide.maps[REGION_WEIGHT].argmax()]
            largest = slide.region == np.bincount(slide.region).argmax()
            lesions.append(
                [is_lesion[of_interest].mean(), is_lesion[largest].mean(), is_lesion.mean()]
            )
    learned, fixed = np.mean(purities, axis=0)
    count, fixed_count = np.mean(counts, axis=0)
    error = np.std(np.subtract(*np.array(purities).T), ddof=1) / len(files) ** 0.5
    print(
        f"{run.name}: purity {learned:.3f} in {count:.1f} regions, against {fixed:.3f} in "
        f"{fixed_count:.1f} windows: {verdict(learned > fixed)}; the gap's standard error is "
        f"{error:.3f}"
    )
    print(
        "  lesion's share of the region of interest {:.3f}, of the largest region {:.3f}, of the "
        "slide {:.3f}, over {} slides with one".format(*np.mean(lesions, axis=0), len(lesions))
    )


def retrieval(run: Path, root: Path, kind: str, files: list[Path]) -> None:
    """Print how many new slides are nearest to their own RNA or protein profile."""
    from moozy_trainer.care.pairs import Pair
    from moozy_trainer.care.profiles import profiles_of
    from moozy_trainer.data.tokens import SlideTokens
    from moozy_trainer.engine.checkpoints import Checkpoints
    from moozy_trainer.plan import make_plan
    from moozy_trainer.recipe_files import read_recipe
    from napari_moozy.options import USUAL_TABLE
    from napari_moozy.store.features import read_features
    from napari_moozy.store.training_run.folder import RunFolder
    from napari_moozy.tables.expression import Expression, read_expression

    recipe = read_recipe(str(RunFolder(run).config), {})
    plan = make_plan(recipe, (), 1, lambda _: None, no_progress, RunFolder(run))
    stage = plan.new_stage()
    stage.load_state_dict(Checkpoints(RunFolder(run)).latest(print)["stage"])
    seen, new = (
        read_expression(
            root / f"{part}-{kind}.csv", lambda name: name[-4:].isdigit(), (), USUAL_TABLE, print
        )
        for part in ("train", "test")
    )
    both = Expression(
        root, seen.patients + new.patients, seen.genes, np.vstack([seen.values, new.values])
    )
    profiles = profiles_of(both, np.array(plan.data.training), recipe.molecular, print)
    pairs = []
    for file, profile in zip(files, profiles[-len(files) :], strict=True):
        features = read_features(file, recipe.data.patch_encoder)
        tokens = choose_cells(features, None)
        pairs.append(Pair(SlideTokens(features.values[tokens.rows], tokens.positions), profile, 0))
    with torch.no_grad():
        slides, others = stage.embed(pairs)[0].unbind(1)
    found = int(((slides @ others.T).argmax(1) == torch.arange(len(files))).sum())
    print(
        f"  {found} of {len(files)} slides find their {kind} profile first, where chance is 1; "
        f"5x {verdict(found >= 5)}"
    )


def main() -> None:
    """Report on each of the demo's three stages."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that scripts/make_demo_care filled")
    root = parser.parse_args().folder
    files = sorted(root.glob("test/*.h5"))
    for name in ("pretrained", "rna", "protein"):
        regions(root / name, files)
        if name != "pretrained":
            retrieval(root / name, root, name, files)


if __name__ == "__main__":
    main()
