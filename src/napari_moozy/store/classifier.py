"""Hold a tissue classifier with its examples, and keep it in a file of plain arrays."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.records import EncoderIdentity, Floats, Ints, Mask
from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.hdf5 import (
    MalformedError,
    hdf5_bytes,
    parsing,
    read_array,
    read_texts,
    reading_hdf5,
    require_replaceable,
)

CLASSIFIER_SUFFIX = ".classifier"
CLASSIFIER_FILE = "tissue" + CLASSIFIER_SUFFIX  # in a case or a cohort that one was applied to
MOST_CLASSES = 10  # as many as colours can tell apart on H&E
_GIVE_A_CLASSIFIER = "Give a classifier that was saved after teaching tissue classes."
_TEXT_ARRAYS = ("tissue_class", "mark", "group", "slide")
Texts = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class Examples:
    """These are the marked patches that a classifier learns from, a row for each."""

    features: Floats  # [patches, width]
    tissue_class: Texts
    mark: Texts  # the ID of the click or the outline
    group: Texts  # the ID of one of the marks of its class that this mark touches, or its own
    slide: Texts  # its fingerprint
    position: Floats  # [patches, xy], in patch sides

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        """Put several sets of examples one after another."""
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def only(self, kept: Mask | Ints) -> "Examples":
        """Give some of the rows."""
        return Examples(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def classes(self) -> tuple[str, ...]:
        """These are the classes, in the order in which they were first marked."""
        return tuple(dict.fromkeys(self.tissue_class.tolist()))

    def marks_of(self, tissue_class: str) -> int:
        """Count the marks of one class."""
        return len(set(self.mark[self.tissue_class == tissue_class]))


@dataclass(frozen=True)
class FeatureKind:
    """This says how patch features were made. A classifier holds only for its own kind."""

    encoder: EncoderIdentity
    magnification: float | None  # Another tool's file may not say.
    patch_size: int | None = None
    patch_method: int | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit is a kernel logistic regression, with the tissue for which it is to be believed."""

    references: Floats  # [some of the examples, width]
    kernel_width: float  # A patch's likeness to a reference is exp(-(distance / this) ** 2).
    weights: Floats  # [classes, references]; scores are the softmax of weights @ likenesses + bias
    bias: Floats  # [classes]
    reach: float  # A patch that is further than this from every reference gets no class.


@dataclass(frozen=True, eq=False)
class Classifier:
    """A classifier gives each patch one of the classes of its examples, or none."""

    examples: Examples
    kind: FeatureKind
    fit: Fit

    @property
    def classes(self) -> tuple[str, ...]:
        """These are the names of the classes, in the order of the fit's rows."""
        return self.examples.classes

    @property
    def key(self) -> str:
        """The key is the same for two classifiers that give the same classes."""
        facts = ascii((self.classes, float(np.float32(self.fit.reach)))).encode()
        return hashlib.sha256(facts + self.fit.weights.tobytes()).hexdigest()[:16]


def require_classifier_destination(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier classifier."""
    require_replaceable(path, load_classifier, "classifier")


def classifier_bytes(classifier: Classifier) -> bytes:
    """Give the contents of a classifier's file: JSON and plain arrays, in HDF5."""
    about = {"classes": classifier.classes, **asdict(classifier.kind)}
    datasets: dict[str, Any] = {"about": json.dumps(about), **vars(classifier.fit)}
    for name, array in vars(classifier.examples).items():
        is_text = name in _TEXT_ARRAYS
        datasets[f"examples/{name}"] = array.astype(h5py.string_dtype()) if is_text else array
    return hdf5_bytes(datasets)


def save_classifier(classifier: Classifier, path: Path) -> None:
    """Write a classifier to a file of the user's choice."""
    require_classifier_destination(path)
    write_file(path, classifier_bytes(classifier))


def load_classifier(path: Path, fix: str = _GIVE_A_CLASSIFIER) -> Classifier:
    """Read a classifier. Nothing in the file is run as code."""
    with reading_hdf5(path, fix) as file, parsing():
        if "examples/mark" not in file:
            raise MoozyError(f"{path} is not a tissue classifier. {fix}")
        kind = TypeAdapter(FeatureKind).validate_python(json.loads(file["about"][()]))
        features = _floats(file["examples/features"], None, None)
        count, width = features.shape
        texts = [np.array(read_texts(file[f"examples/{name}"], count)) for name in _TEXT_ARRAYS]
        position = _floats(file["examples/position"], count, 2)
        examples = Examples(features, texts[0], texts[1], texts[2], texts[3], position)
        if not 2 <= (classes := len(examples.classes)) <= MOST_CLASSES:
            raise MalformedError
        references = _floats(file["references"], None, width)
        weights = _floats(file["weights"], classes, len(references))
        kernel_width, reach = (_floats(file[name]).item() for name in ("kernel_width", "reach"))
        if min(kernel_width, reach) <= 0:
            raise MalformedError
        fit = Fit(references, kernel_width, weights, _floats(file["bias"], classes), reach)
    return Classifier(examples, kind, fit)


def classifier_in(folder: Path) -> Classifier | None:
    """Read the classifier that was applied to a case or a cohort, if any was."""
    if not (folder / CLASSIFIER_FILE).exists():
        return None
    return load_classifier(
        folder / CLASSIFIER_FILE, "Move it away, and apply the classifier again."
    )


def keep_classifier_in(folder: Path, classifier: Classifier | None) -> None:
    """Keep a classifier in a case or a cohort, or with None remove the one that is there."""
    if classifier is not None:
        write_file(folder / CLASSIFIER_FILE, classifier_bytes(classifier))
        return
    with writing_to(folder):
        (folder / CLASSIFIER_FILE).unlink(missing_ok=True)


def _floats(node: object, *shape: int | None) -> Floats:
    values = np.asarray(read_array(node, *shape), np.float32)
    if not (values.size and np.isfinite(values).all()):
        raise MalformedError
    return values
