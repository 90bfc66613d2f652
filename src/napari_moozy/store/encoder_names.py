"""The names that feature files give to patch encoders."""

LUNIT = "lunit-vits8"  # TRIDENT's name, and the one that we write
LUNIT_REPOSITORY = "1aurent/vit_small_patch8_224.lunit_dino"
_LUNIT_NAMES = {
    LUNIT,
    "lunit_vit_small_patch8_dino",
    f"hf-hub:{LUNIT_REPOSITORY}",
    LUNIT_REPOSITORY,
}


def canonical_encoder_name(name: str) -> str:
    return LUNIT if name.lower() in _LUNIT_NAMES else name
