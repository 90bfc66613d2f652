"""Find a run's test patients, and have its model predict them as ``analyze`` would."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.corpus import read_corpus
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.data.split import groups_by_side, split_by_patient
from moozy_trainer.data.tasks.folders import TaskLabel, read_tasks
from moozy_trainer.data.tasks.samples import Labelled, common_slide_names, labelled_samples
from moozy_trainer.objectives.supervised.data import members_of
from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.evaluation.leaks import warn_of_published
from napari_moozy.cohort.seen_labels import key_of, key_of_name, seen_by
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.loading import Model
from napari_moozy.records import Prediction, Progress
from napari_moozy.store.features import read_features
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.splits import Side
from napari_moozy.tables.wording import Say


class Predicted(NamedTuple):
    """This is one sample's label and prediction in one task."""

    sample: Labelled
    patient: int | None  # numbered among the test patients; None for a validation sample
    label: TaskLabel
    prediction: Prediction


def predict_held_out(
    run: RunFolder, recipe: SupervisedRecipe, model: Model, file: Path, say: Say, progress: Progress
) -> dict[str, list[Predicted]]:
    """Give each task's test samples, and its validation samples, which choose thresholds."""
    data, quiet = recipe.data, lambda _: None
    tasks = read_tasks(data.tasks, data.fold, quiet, data.table_options)
    corpus = read_corpus(data.features, model.own_encoder_name, False, say, progress)
    labelled = labelled_samples(tasks, corpus, True, say, needs_test=True)
    inputs = Inputs(corpus, tasks, labelled, say, progress, common_slide_names(labelled))
    members = members_of(inputs, recipe)
    patients = [[labelled[at] for at in group] for group in groups_by_side(members)[Side.TEST]]
    if not patients:
        raise MoozyError(
            f"The tasks of {run.path} mark no test patient who has features and a label. Add a "
            "column split to the table, or use 'moozy-train fit', which holds some out itself."
        )
    samples: list[tuple[Labelled, int | None]] = [
        (sample, number)
        for number, patient in enumerate(_unseen(patients, file, say))
        for sample in patient
    ]
    samples += ((labelled[at], None) for at in split_by_patient(members, recipe, quiet)[1])
    options = AnalysisOptions(heatmaps=False)
    compute = choose_compute(recipe.runtime.device, recipe.train.precision)
    by_task: dict[str, list[Predicted]] = {}
    for done, (sample, patient) in enumerate(samples):
        progress("Predicting the held-out patients", done, len(samples))
        paths = (slide[0].path for slide in sample.slides)
        slides = {str(path): read_features(path, corpus.encoder) for path in paths}
        encoding = model.slide_model.encode(slides, options, compute, lambda *_: None)
        predictions = {prediction.task: prediction for prediction in encoding.predictions}
        for number, label in sample.labels.items():
            if (name := tasks[number].name) not in predictions:
                raise MoozyError(f"{file} has no head for {name}. Give a model of {run.path}.")
            by_task.setdefault(name, []).append(
                Predicted(sample, patient, label, predictions[name])
            )
    return by_task


def _unseen(patients: Sequence[list[Labelled]], model: Path, say: Say) -> list[list[Labelled]]:
    """Leave out those whose labels trained the model, as through the one that it started from."""
    seen = seen_by(str(model))
    warn_of_published(seen, (sample.name for patient in patients for sample in patient), say)
    if not seen.is_complete:
        caution = "It is not known whose labels trained the model that this one started from."
        say(flagged(caution, f"{caution} If any are test patients, the scores are too high."))

    def is_seen(sample: Labelled) -> bool:
        keys = {key_of_name("patient", sample.patient)}
        for file in chain.from_iterable(sample.slides):
            keys |= {key_of_name("slide", file.path.stem), *map(key_of, file.checksums)}
        return not seen.keys.isdisjoint(keys)

    unseen = [patient for patient in patients if not any(map(is_seen, patient))]
    if not unseen:
        raise MoozyError(
            f"{model}, or a model that it started from, was trained on the labels of every test "
            "patient. Hold out patients that it has not seen."
        )
    if count := len(patients) - len(unseen):
        say(f"{count:,} test patient(s) are not scored, as the model was trained on their labels.")
    return unseen
