"""What the CARE demo learned, on generated patients that its training never saw."""

import argparse
from functools import partial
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
    """The share of patches that are of their group's commonest type."""
    return sum(np.bincount(types[groups == it]).max() for it in np.unique(groups)) / len(types)


def regions(run: Path, files: list[Path]) -> None:
    model, purities, lesions = load_model(run), [], []
    for file in files:
        (slide,) = analyze_case(file, model, device="cpu").slides
        types = tissue_types(profiled_slide(int(file.stem.split("-")[1]))[1], slide.features.grid)
        cells = cells_of(slide.features.grid)
        windows = np.unique((cells - cells.min(axis=0)) // 8, axis=0, return_inverse=True)[1]
        purities.append(
            [
                f(it)
                for it in (slide.region, windows)
                for f in (partial(purity, types=types), np.max)
            ]
        )
        if (is_lesion := types == LESION).any():
            of_interest = slide.region == slide.region[slide.maps[REGION_WEIGHT].argmax()]
            largest = slide.region == np.bincount(slide.region).argmax()
            lesions.append(
                [is_lesion[of_interest].mean(), is_lesion[largest].mean(), is_lesion.mean()]
            )
    own, count, fixed, fixed_count = np.mean(purities, axis=0)
    error = np.std(np.subtract(*np.array(purities).T[::2]), ddof=1) / len(files) ** 0.5
    print(
        f"{run.name}: purity {own:.3f} in {count + 1:.1f} regions, against {fixed:.3f} in "
        f"{fixed_count + 1:.1f} windows: {verdict(own > fixed)}; the gap's standard error is "
        f"{error:.3f}"
    )
    print(
        "  lesion's share of the region of interest {:.3f}, of the largest region {:.3f}, of the "
        "slide {:.3f}, over {} slides with one".format(*np.mean(lesions, axis=0), len(lesions))
    )


def retrieval(run: Path, root: Path, kind: str, files: list[Path]) -> None:
    from moozy_trainer.care.pairs import Pair
    from moozy_trainer.care.profiles import profiles_of
    from moozy_trainer.data.tokens import SlideTokens
    from moozy_trainer.engine.checkpoints import Checkpoints
    from moozy_trainer.plan import make_plan
    from moozy_trainer.recipe_files import read_recipe
    from napari_moozy.store.features import read_features
    from napari_moozy.store.training_run import RunFolder
    from napari_moozy.tables.expression import Expression, read_expression

    recipe = read_recipe(str(RunFolder(run).config), {})
    plan = make_plan(recipe, (), 1, lambda _: None, no_progress, RunFolder(run))
    (stage := plan.new_stage()).load_state_dict(Checkpoints(RunFolder(run)).latest(print)["stage"])
    seen, new = (
        read_expression(
            root / f"{it}-{kind}.csv",
            lambda name: name[-4:].isdigit(),
            (),
            print,
        )
        for it in ("train", "test")
    )
    both = Expression(
        root, seen.patients + new.patients, seen.genes, np.vstack([seen.values, new.values])
    )
    profiles = profiles_of(both, np.array(plan.data.training), recipe.molecular, print)[
        -len(files) :
    ]
    pairs = []
    for file, profile in zip(files, profiles, strict=True):
        tokens = choose_cells(features := read_features(file, recipe.data.patch_encoder), None)
        pairs.append(Pair(SlideTokens(features.values[tokens.rows], tokens.positions), profile, 0))
    with torch.no_grad():
        slides, others = stage.embed(pairs)[0].unbind(1)
    found = int(((slides @ others.T).argmax(1) == torch.arange(len(files))).sum())
    print(
        f"  {found} of {len(files)} slides find their {kind} profile first, where chance is 1; "
        f"5x {verdict(found >= 5)}"
    )


def main() -> None:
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
