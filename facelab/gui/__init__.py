"""The window."""

import sys

# Where mypy is installed, pyvista would import it for a plugin of its own, which takes 35 MB.
sys.modules.setdefault("mypy", None)  # type: ignore[arg-type]
