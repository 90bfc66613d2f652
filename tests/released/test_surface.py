"""What a release offered, every later one offers. Additions pass; removals and changes fail."""

import inspect
import json
from enum import Enum, EnumType
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter
from typing import Literal, get_args, get_origin

import pytest
import typer
import yaml
from released.facts import assert_holds
from support import DATA

import napari_moozy


@pytest.fixture(scope="module")
def released():
    return json.loads((DATA / "released-surface.json").read_bytes())


def commands_of(program):
    """By name, with the program's own options under ""."""
    (script,) = entry_points(group="console_scripts", name=program)
    group = typer.main.get_command(import_module(script.module).app)
    return {name: usage_of(it) for name, it in {"": group, **group.commands}.items()}


def usage_of(command):
    """Arguments go by position and options by flag, as a user gives them."""
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    options = [it for it in command.params if it.param_type_name == "option"]
    return {
        "arguments": {str(place): value_of(it) for place, it in enumerate(arguments, 1)},
        "options": {flag: value_of(it) for it in options for flag in it.opts + it.secondary_opts},
    }


def value_of(parameter):
    default = parameter.default
    facts = {
        "required": parameter.required,
        "default": default.value if isinstance(default, Enum) else default,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "is_flag": bool(getattr(parameter, "is_flag", False)),
    }
    if choices := choices_of(parameter):
        facts["choices"] = {getattr(it, "value", it): True for it in choices}
    return facts


def choices_of(parameter):
    if hasattr(parameter, "type"):  # Older versions of typer keep click's types.
        return list(getattr(parameter.type, "choices", ()))
    annotation = parameter.type_descriptor.annotation
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    kinds = (annotation, *get_args(annotation))
    return [choice for kind in kinds if isinstance(kind, EnumType) for choice in kind]


def parameters_of(function):
    """Only a parameter that can be given by position has one."""
    described = {}
    for place, it in enumerate(inspect.signature(function).parameters.values(), 1):
        facts = {"kind": it.kind.name, "required": is_required(it)}
        if it.kind is not it.KEYWORD_ONLY:
            facts["position"] = place
        if it.default is not it.empty:
            facts["default"] = "a function" if callable(it.default) else it.default
        described[it.name] = facts
    return described


def is_required(parameter):
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def setting_keys(tree):
    return {
        f"{name}.{key}" if isinstance(section, dict) else name
        for name, section in tree.items()
        for key in (section if isinstance(section, dict) else [name])
    }


def has(owner, dotted_name):
    try:
        attrgetter(dotted_name)(owner)
    except AttributeError:
        return False
    return True


def assert_none_gone(today, released, what):
    gone = sorted(set(released) - set(today))
    assert not gone, f"These {what} were released, and are gone: {', '.join(gone)}"


def assert_nothing_new_is_required(today, released, where):
    new = [name for name, it in today.items() if it["required"] and name not in released]
    assert not new, f"{where} now requires {', '.join(new)}, which the release did not have"


def as_released(magnification):
    """No magnification stands for the model's own, which is 20 for every model of the release."""
    if magnification and magnification["default"] is None:
        magnification["default"] = 20


@pytest.mark.parametrize("program", ["napari-moozy", "moozy-train"])
def test_commands_keep_their_arguments_and_options(released, program):
    today = commands_of(program)
    for usage in today.values():
        as_released(usage["options"].get("--magnification"))
    for flag in ("--label", "--compare") if "evaluate" in today else ():
        # These may now repeat. Given once, each does what it did.
        today["evaluate"]["options"][flag]["repeats"] = False
    assert_holds(today, released["commands"][program], 0)
    for name, usage in released["commands"][program].items():
        for part, known in usage.items():
            assert_nothing_new_is_required(today[name][part], known, f"{program} {name}")


def test_python_names_keep_their_parameters(released):
    assert_none_gone(napari_moozy.__all__, [*released["functions"], *released["errors"]], "names")
    today = {name: parameters_of(getattr(napari_moozy, name)) for name in released["functions"]}
    as_released(today["analyze_case"]["magnification"])
    assert_holds(today, released["functions"], 0)
    for name, known in released["functions"].items():
        assert_nothing_new_is_required(today[name], known, name)
    assert all(issubclass(getattr(napari_moozy, it), Exception) for it in released["errors"])


def test_results_keep_their_attributes(released, study):
    case = napari_moozy.load_case(study / "case")
    slide = napari_moozy.open_slide(study / "slides/A1.svs")
    owners = {
        "result": case,
        "result.slides[]": case.slides[0],
        "result.predictions[]": case.predictions[0],
        "slide": slide,
    }
    for owner, names in released["attributes"].items():
        found = [name for name in names if has(owners[owner], name)]
        assert_none_gone(found, names, f"attributes of {owner}")
    today = {"result.save": case.save, "slide.thumbnail": slide.thumbnail}
    for name, known in released["methods"].items():
        assert_holds({name: parameters_of(today[name])}, {name: known}, 0)
        assert_nothing_new_is_required(parameters_of(today[name]), known, name)


def test_recipes_keep_their_names_and_settings(released, trainer):
    names = [name for family in released["recipes"] for name in family["names"]]
    assert_none_gone(json.loads(trainer("recipes", "--json").out), names, "recipes")
    for family in released["recipes"]:
        for name in family["names"]:
            today = setting_keys(json.loads(trainer("recipes", name, "--json").out))
            assert_none_gone(today, family["settings"], f"settings of {name}")


def test_napari_keeps_its_command_ids(released):
    manifest = yaml.safe_load((DATA.parents[1] / "napari.yaml").read_bytes())
    commands = manifest["contributions"]["commands"]
    assert_none_gone([it["id"] for it in commands], released["napari_commands"], "command IDs")
