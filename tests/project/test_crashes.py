import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(os.name != "posix", reason="forks, and limits the size of files")
def test_nothing_reported_is_lost_to_kills_or_failed_writes():
    command = [sys.executable, "-m", "benchmarks.crashes", "--kills", "25", "--failures", "10"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("25 kills")
    assert "10 write failures" in result.stdout
