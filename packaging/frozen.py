"""What the standalone bundle runs."""

import os

from platformdirs import user_cache_path

# Compiled code is kept for each user: the bundle may be read-only, and a signed one must not change.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("FaceLab", appauthor=False) / "compiled"))

from facelab.cli import main

main()
