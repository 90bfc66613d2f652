"""This package opens slide files, and gives their pixels, their tissue and their patches.

``slide.open_slide`` is the way in. Each file format has its reader in ``formats``.
"""
