"""This package draws or downloads slides to try the product on."""
