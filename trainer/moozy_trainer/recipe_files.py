"""Read a recipe from TOML, apply the command line to it, and validate it."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from moozy_trainer.config import Recipe
from moozy_trainer.stages import STAGES
from napari_moozy.errors import MoozyError, require_file
from napari_moozy.flags import warn_of_repeat
from napari_moozy.format_versions import require_known_version
from napari_moozy.store.encoder_names import stored_encoder_name

_BUNDLED = Path(__file__).with_name("recipes")
_SEE_THE_LIST = "'moozy-train recipes NAME' lists them."
_NOT_IN_VERSION_1 = {
    "data": ("encoding", "case_column", "slide_column"),
    "train": ("best_by",),
    "runtime": ("packed_patches",),
    "start": ("standardise", "as_mean"),
}
_ENCODER = "data.patch_encoder"
# The data may move, since a checksum guards it.
_MAY_CHANGE = (
    *("runtime.", "data.features", "data.tasks", "data.expression", "data.genes"),
    *("data.encoding", "data.case_column", "data.slide_column", "format_version"),
)


def bundled_recipes() -> dict[str, Path]:
    """Give the files of the recipes that come with the trainer, by name."""
    return dict(sorted((path.stem, path) for path in _BUNDLED.glob("*.toml")))


def summary(path: Path) -> str:
    """Give the comment on a bundled recipe's first line."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def read_recipe(name_or_path: str, overrides: Mapping[str, object]) -> Recipe:
    """Read a bundled recipe or a TOML file, and apply ``overrides``, which go by dotted key.

    Paths in a file count from its folder, and those in ``overrides`` from the working folder.
    """
    path = bundled_recipes().get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise MoozyError(
            f"There is no recipe {name_or_path}. Give a TOML file, or one of: "
            f"{', '.join(bundled_recipes())}."
        )
    require_file(path)
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise MoozyError(f"{path} is not valid TOML ({error}). Correct it.") from error
    require_known_version(path, "run", tree.get("format_version", 1), "Correct it.")
    _anchor_paths(tree, path.parent)
    recipe = with_settings(tree, overrides, name_or_path)
    try:
        re.compile(recipe.data.patient_pattern)
    except re.error as error:
        raise MoozyError(f"{name_or_path}: data.patient_pattern is wrong ({error}).") from error
    return recipe


def with_settings(tree: dict[str, Any], settings: Mapping[str, object], origin: str) -> Recipe:
    """Write settings into a recipe's tree, and validate it. ``origin`` names it in errors."""
    for key, value in settings.items():
        *sections, name = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
            if not isinstance(node, dict):
                raise MoozyError(f"{origin}: {key} is not a setting, as {section} is no section.")
        node[name] = value
    _anchor_paths(tree, Path())
    kind = STAGES.get(str(tree.get("stage")))
    if kind is None:
        raise MoozyError(f"{origin} must set stage to {' or '.join(map(repr, STAGES))}.")
    try:
        return kind.recipe.model_validate(tree)
    except ValidationError as error:
        problems = " ".join(_problem(detail, kind.recipe) for detail in error.errors()[:3])
        raise MoozyError(f"{origin}: {problems}") from None


def parse_assignments(assignments: Sequence[str]) -> dict[str, object]:
    """Read each ``KEY=VALUE`` of ``--set``. A value is TOML, but bare words need no quotes."""
    settings: dict[str, object] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise MoozyError(f"--set {assignment} is not KEY=VALUE, as in --set train.epochs=5.")
        if key in settings:
            warn_of_repeat(f"--set {key}", text)
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def stored_recipe(recipe: Recipe) -> str:
    """Give a run's ``config.toml``. It is version 1 unless it sets what that release lacked."""
    tree, version = recipe.model_dump(mode="json"), 1
    for section, names in _NOT_IN_VERSION_1.items():
        for name in names if section in tree else ():
            if tree[section][name] == type(getattr(recipe, section)).model_fields[name].default:
                del tree[section][name]
            else:
                version = 2
    kept = {name: section for name, section in tree.items() if section != {}}
    return tomli_w.dumps(kept | {"format_version": version})


def flattened(recipe: Recipe) -> dict[str, object]:
    """Give every setting by its dotted key."""
    flat: dict[str, object] = {}
    for name, value in recipe.model_dump(mode="json").items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": setting for key, setting in value.items()}
        else:
            flat[name] = value
    return flat


def changed_settings(earlier: Recipe, now: Recipe) -> list[str]:
    """Describe each difference that keeps a run from resuming under another recipe."""
    old, new = flattened(earlier), flattened(now)
    keys = new if earlier.stage == now.stage else ["stage"]
    for settings in (old, new):  # The first release kept whichever name the files gave.
        settings[_ENCODER] = stored_encoder_name(str(settings[_ENCODER]))
    changed = (key for key in keys if old[key] != new[key] and not key.startswith(_MAY_CHANGE))
    return [f"{key} was {old[key]}, now {new[key]}" for key in changed]


def _anchor_paths(tree: dict[str, Any], folder: Path) -> None:
    """Make the paths of the data section absolute, counting from a folder."""
    data = tree.get("data")
    if not isinstance(data, dict):
        return

    def anchored(path: object) -> object:
        return os.path.realpath(folder / Path(path).expanduser()) if isinstance(path, str) else path

    for key in {"features", "tasks"} & set(data):
        paths = data[key] if isinstance(data[key], list | tuple) else [data[key]]
        data[key] = [anchored(path) for path in paths]
    for key in filter(data.get, ("expression", "genes")):
        data[key] = anchored(data[key])
    if data.get("init") not in (None, "", "moozy"):
        data["init"] = anchored(data["init"])


def _problem(error: Any, kind: type[Recipe]) -> str:
    """Turn one of pydantic's errors into a sentence, with a guess at a misspelt key."""
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] != "extra_forbidden":
        return f"{key or 'the recipe'}: {error['msg'].removeprefix('Value error, ')}."
    if key == "data.expression":
        return "Only care-rna and care-protein take --expression. Leave it out."
    known = list(kind.model_fields)
    for section, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            known += [f"{section}.{name}" for name in field.annotation.model_fields]
    same_name = [other for other in known if other.endswith(f".{key.rpartition('.')[2]}")]
    alike = same_name or difflib.get_close_matches(key, known, n=1)
    fix = f"Did you mean {' or '.join(alike)}?" if alike else _SEE_THE_LIST
    return f"{key} is not a setting of this stage. {fix}"
