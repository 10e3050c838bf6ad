import os
import subprocess
import sys
from pathlib import Path

import facelab

HEAD = "from facelab.core.compiled import compiled\n"


def test_a_cached_loop_follows_a_change_to_one_that_it_calls_and_loads_without_the_compiler(tmp_path):
    (tmp_path / "outer.py").write_text(HEAD + "from inner import one\n@compiled\ndef two(): return 2 * one()")

    def run():
        program = "import sys, outer; print(outer.two(), 'numba.np.arraymath' in sys.modules)"
        paths = os.pathsep.join([str(tmp_path), str(Path(facelab.__file__).parent.parent)])
        environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", program], env=environment, text=True).split()

    (tmp_path / "inner.py").write_text(HEAD + "@compiled\ndef one(): return 1")
    assert run() == ["2", "True"]
    assert run() == ["2", "False"]
    (tmp_path / "inner.py").write_text(HEAD + "@compiled\ndef one(): return 21")
    assert run() == ["42", "True"]


def test_the_other_width_of_lanes_gives_the_same_answers(tmp_path):
    program = """
import sys
from llvmlite import binding
real, features = binding.get_host_cpu_features, binding.get_host_cpu_features()
features["avx512f"] = not features.get("avx512f")
binding.get_host_cpu_features = lambda: features
import facelab.core.lanes
binding.get_host_cpu_features = real
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""
    tests = "tests/detection/test_propose.py", "tests/matching/test_fitting.py"
    command = [sys.executable, "-c", program, *tests, "-k", "convolution or likelihood", "-p", "no:cacheprovider"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], check=True)
