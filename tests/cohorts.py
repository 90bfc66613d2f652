"""A small labelled corpus with a planted signal, for the trainer's tests."""

import numpy as np
from support import random_features, write_trident

WIDTH = 12


def write_task(folder, header, rows, config="task_type: classification", name="task.csv"):
    folder.mkdir(parents=True, exist_ok=True)
    separator = "\t" if name.endswith("tsv") else ","
    lines = (separator.join(map(str, row)) for row in (header.split(","), *rows))
    (folder / name).write_text("\n".join(lines) + "\n")
    (folder / "config.yaml").write_text(config)
    return folder / name


def write_slide_features(path, lesion=False, seed=0, patches=30, side=224):
    """A lesion is the first six patches, moved along the first four features."""
    values = random_features(patches, WIDTH, seed)
    values[:6, :4] += 4 * lesion
    xy = side * np.stack(np.divmod(np.arange(patches), 7), axis=1)
    return write_trident(path, values, xy, "toy", patch_size=224, patch_size_level0=side)


def write_cohort(root, patients=16):
    """Even patients have a lesion on their first slide. Every third has a second slide."""
    slides = [(n, f"p{n}-{s}") for n in range(patients) for s in "ab"[: 1 + (n % 3 == 0)]]
    for seed, (n, name) in enumerate(slides):
        lesion = n % 2 == 0 and name.endswith("a")
        write_slide_features(root / "features" / f"{name}.h5", lesion, seed, 20 + seed % 17)
    tasks = root / "tasks" / "toy"
    rows = [(f"p{n}", f"{name}.svs", "no" if n % 2 else "yes") for n, name in slides]
    write_task(tasks / "lesion", "case_id,filename,label", rows)
    rows = [
        (f"p{n}", name, int(n % 5 > 0), 10 + n + 300 * (n % 2)) for n, name in slides if n % 4 < 3
    ]
    write_task(
        tasks / "os", "case_id,filename,os_event,os_days", rows, "task_type: Survival\ntask_col: os"
    )
    rows = [(f"p{n}", name, name[-1]) for n, name in slides if n < 7]
    config = "task_type: classification\nsample_col: slide_id"
    write_task(tasks / "block.v2", "case_id,filename,label", rows, config)
    return root


def patient_features(seed, lesion):
    """Twelve patches for the seeded model, which magnifies noise. The first six are the lesion."""
    values = random_features(12) + 0.15 * random_features(12, seed=1 + seed)
    values[:6, :200] += 2 * lesion
    return values
