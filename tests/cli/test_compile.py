"""Compiling ahead, and starting where nothing can be cached."""

import os
import subprocess
import sys
from pathlib import Path

from facelab.core import compiled

LOOP = """
from facelab.core.compiled import compiled, listeners

listeners.append(lambda: print("compiling"))

@compiled
def inner(x):
    return 2 * x

@compiled(fastmath=True)
def outer(x):
    return inner(x) + 1

print(outer(20))
"""


def run_loop(folder, **environment):
    if not (script := folder / "loop.py").exists():
        script.write_text(LOOP)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | environment
    return subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment).stdout.split()


def test_a_loop_is_compiled_once_and_that_is_announced(tmp_path):
    assert [run_loop(tmp_path), run_loop(tmp_path)] == [["compiling", "compiling", "41"], ["41"]]


def test_a_loop_runs_where_no_cache_can_be_written(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run_loop(tmp_path, **places)[-1] == "41"


def test_compile_runs_every_job_and_is_remembered(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    assert not compiled.all_compiled()
    assert cli("compile").out == "Compiled.\n"
    assert compiled.all_compiled()
