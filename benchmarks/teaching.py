"""Measure how well five marks of each tissue class find the rest, on real labelled tissue.

Patches are encoded by dinov2-small, which is downloaded. The folder holds her2st's sections C2, C4
and C6 with their spots, and labelled tiles with their ``labels.csv``. The synthetic sample
checks the areas and the deletion test.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from napari_moozy import analyze_case, classify_tissue
from napari_moozy.heatmaps.similarity import Patch
from napari_moozy.pipeline.deletion import deletion_test
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import no_progress
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import Examples
from napari_moozy.store.reviews.review import Example, Review
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import case_areas
from napari_moozy.tissue_classes.fitting import NO_CLASS, classified, fitted
from napari_moozy.tissue_classes.marks import new_example, rows_under
from napari_moozy.tissue_classes.uncertainty import least_sure

ENCODER, DRAWS, MARKS, SHUFFLES = "dinov2-small", 20, 5, 40
CANCER, STROMA, FAT = "invasive cancer", "connective tissue", "adipose tissue"


def section(folder: Path, name: str, magnification: int) -> tuple[CaseResult, pd.DataFrame]:
    """Analyse a section, and give its labelled spots with the row of the patch under each."""
    how = {"patch_encoder": ENCODER, "mpp": 0.69, "magnification": magnification, "upsample": True}
    result = analyze_case(folder / f"{name}.jpg", "patch-mean", **how)
    spots = pd.read_csv(folder / f"{name}.spots.csv")
    spots = spots.assign(label=spots.pathologist_label_from_section_1)
    spots = spots[spots.label.isin([CANCER, STROMA, FAT])]
    spots = spots.assign(point=shapely.points(spots.pixel_x, spots.pixel_y))
    rows = [next(iter(rows_under(point, result.slides[0])), -1) for point in spots.point]
    print(f"  {name}: {len(spots)} labelled spots, {rows.count(-1)} of them on no patch")
    return result, spots.assign(row=rows).query("row >= 0")


def sections(folder: Path, magnification: int) -> None:
    """Click five spots of cancer and five of connective tissue on C2, and score all others."""
    print(f"her2st at {magnification}x:")
    cases = {name: section(folder, name, magnification) for name in ("C2", "C4", "C6")}
    first, spots = cases["C2"]
    content, figures = first.slides[0].source.fingerprint, defaultdict(list)
    for seed in range(DRAWS):
        markable = spots[spots.label != FAT].drop_duplicates("row", keep=False)
        drawn = markable.groupby("label").sample(MARKS, random_state=seed)
        marks = tuple(new_example(content, spot.label, spot.point) for spot in drawn.itertuples())
        classifier = classify_tissue(replace(first, review=Review(examples=marks))).classifier
        figures["C2, the accuracy shown"].append(accuracy_of(classifier.examples).balanced)
        for name, (result, own) in cases.items():
            mapped = classify_tissue(replace(result, classifier=classifier))
            tested = own[~own.row.isin(drawn.row)] if result is first else own
            cancer, is_cancer = mapped.classes.index(CANCER), tested.label == CANCER
            scores = mapped.scores[0][tested.row, cancer]
            figures[f"{name}, AUC"].append(roc_auc_score(is_cancer, scores))
            given = np.array([*mapped.classes, "", ""])[mapped.labels[0][tested.row]]
            recalls = [(given[tested.label == label] == label).mean() for label in mapped.classes]
            figures[f"{name}, balanced accuracy"].append(np.mean(recalls))
            figures[f"{name}, unclassified"].append(np.mean(mapped.labels[0] == NO_CLASS))
    show(figures)


def encoded(files: list[Path]) -> np.ndarray:
    """Encode whole tiles, as they are."""
    network = PatchEncoder.named(ENCODER).network(no_progress)
    pixels = (np.array(Image.open(file).convert("RGB"))[None] for file in files)
    with torch.no_grad():
        return torch.cat([network(network.prepare(tile, "cpu")) for tile in pixels]).numpy()


def taught_and_applied(marked: pd.DataFrame, others: pd.DataFrame, features: np.ndarray) -> list:
    """Take each of some tiles as a mark, and give the others' classes, empty for none."""
    names = marked.file.to_numpy(str)
    facts = marked.label.to_numpy(str), names, names, names, np.zeros((len(marked), 2))
    examples = Examples(features[marked.index], *facts)
    labels, _ = classified(fitted(examples), features[others.index])
    return [examples.classes[label] if label != NO_CLASS else "" for label in labels]


def tiles(folder: Path) -> None:
    """Score tiles, of slides that gave no mark where those are known. Unclassified is wrong."""
    table = pd.read_csv(folder / "labels.csv")
    features = encoded([folder / file for file in table.file])
    nodes, colon = (table[table.set == name] for name in ("camelyon16", "crc-val-7k"))
    colon = colon.groupby("label").filter(lambda tiles: len(tiles) > MARKS)
    figures = defaultdict(list)
    for seed in range(DRAWS):
        truth, given = [], []
        for slide, tested in nodes.groupby("slide_or_patient"):
            others = nodes[nodes.slide_or_patient != slide]
            marked = others.groupby("label").sample(MARKS, random_state=seed)
            truth += [*tested.label]
            given += taught_and_applied(marked, tested, features)
        figures["CAMELYON16, by slide, accuracy"].append(np.mean(np.equal(truth, given)))
        figures["CAMELYON16, unclassified"].append(given.count("") / len(given))
        marked = colon.groupby("label").sample(MARKS, random_state=seed)
        tested = colon.drop(marked.index)
        given = taught_and_applied(marked, tested, features)
        figures["CRC, seven classes, accuracy"].append(np.mean(tested.label == given))
        given = taught_and_applied(marked[marked.label.isin(["TUM", "STR"])], tested, features)
        for label, share in (pd.Series(given, tested.label) == "").groupby(level=0).mean().items():
            figures[f"CRC, taught only TUM and STR: {label} unclassified"].append(share)
    print("Tiles:")
    show(figures)


def sample() -> None:
    """Teach the synthetic sample's lesion in several ways, and give its area over the true one."""
    result = analyze_case(sample_slides(), "demo")
    places, planted, true_mm2 = [], {}, 0.0
    for index, slide in enumerate(result.slides):
        lesion = np.array(Image.open(slide.source.path.with_suffix(".lesion.png"))) > 0
        true_mm2 += lesion.sum() * (32 * 0.5) ** 2 / 1e6
        for row in np.flatnonzero(slide.used):
            x, y = slide.features.grid.level0_xy[row] // 32
            planted[Patch(index, row)] = lesion[y : y + 7, x : x + 7].mean()
            if (around := lesion[max(0, y - 7) : y + 14, max(0, x - 7) : x + 14]).std() == 0:
                places.append((Patch(index, row), "Tumor" if around.all() else "Other"))

    def mark(patch: Patch, name: str, radius: int = 0) -> Example:
        slide = result.slides[patch.slide_index]
        point = shapely.Point(slide.features.grid.level0_centres[patch.row])
        return new_example(slide.source.fingerprint, name, point.buffer(radius) or point)

    figures = defaultdict(list)
    for seed, radius in product(range(DRAWS), (0, 330)):
        drawn = pd.DataFrame(places).groupby(1).sample(MARKS, random_state=seed)
        marks = [mark(patch, name, radius) for patch, name in drawn.to_numpy()]
        for turn in range(4):
            mapped = classify_tissue(replace(result, review=Review(examples=tuple(marks))))
            way = (
                f"Five {'outlines' if radius else 'clicks'} a class, and {9 * turn} offered patches"
            )
            figures[way].append(case_areas(mapped).mm2["Tumor"] / true_mm2)
            for patch in least_sure(mapped, 9):
                marks.append(mark(patch, "Tumor" if planted[patch] >= 0.5 else "Other"))
    print("The sample's lesion, as a share of the planted area:")
    for way, ratios in figures.items():
        show({f"{way}; {(np.abs(np.subtract(ratios, 1)) <= 0.15).sum()} within 15%": ratios})
    deletions(result)


def deletions(result: CaseResult) -> None:
    """Run the deletion test on the case's relevance, and on maps that are shuffled."""
    kind, random, passed = result.kinds[0], np.random.default_rng(1), 0
    print(deletion_test(result, kind, "demo", no_progress).verdict)
    for _ in range(SHUFFLES):
        slides = []
        for slide in result.slides:
            values = slide.maps[kind].copy()
            values[slide.used] = random.permutation(values[slide.used])
            slides.append(replace(slide, maps={kind: values}))
        shuffled = replace(result, slides=tuple(slides))
        passed += deletion_test(shuffled, kind, "demo", no_progress).beats_chance
    print(f"Of {SHUFFLES} shuffled maps, {passed} beat chance.")


def show(figures: dict[str, list[float]]) -> None:
    """Print each figure's mean and range over the draws."""
    for name, values in figures.items():
        print(f"  {name}: {np.mean(values):.3f} ({min(values):.2f} to {max(values):.2f})")


def main() -> None:
    """Read the arguments, and print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with her2st/ and tiles/ in it")
    folder = parser.parse_args().folder
    sample()
    for magnification in (10, 20):
        sections(folder / "her2st", magnification)
    tiles(folder / "tiles")


if __name__ == "__main__":
    main()
