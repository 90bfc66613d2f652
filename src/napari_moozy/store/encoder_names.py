"""Know the names that feature files give to patch encoders."""

LUNIT = "lunit-vits8"  # TRIDENT's name, and the one that we write
LUNIT_REPOSITORY = "1aurent/vit_small_patch8_224.lunit_dino"
LOCAL = "local-"  # An encoder from a folder is named this, and its checksum.
_ALIASES = (LUNIT, LUNIT_REPOSITORY, f"hf-hub:{LUNIT_REPOSITORY}", "lunit_vit_small_patch8_dino")


def canonical_encoder_name(name: str) -> str:
    """Give our name for an encoder that other tools know by several."""
    return LUNIT if name.lower() in _ALIASES else name
