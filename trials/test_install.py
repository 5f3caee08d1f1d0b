"""A clean environment outside the checkout runs the demo. Each downloads torch and the jars."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, source):
    def run(*command):
        # Nothing of this environment's may be on the path, nor its compiled kernels at hand.
        paths = [p for p in os.environ["PATH"].split(os.pathsep) if not p.startswith(sys.prefix)]
        clean = {"PATH": os.pathsep.join(paths), "TRAJLIB_CACHE": str(tmp_path / "cache")}
        environment = os.environ | clean | {"PYTHONPATH": ""}
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    uv, package = (sys.executable, "-m", "uv"), f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", PROJECT, "clone")
        run(*uv, "build", "--quiet", "--wheel", "--out-dir", ".", "clone")
        (package,) = tmp_path.glob("*.whl")
    run(*uv, "venv", "--quiet", "--python", sys.executable, "my env")
    run(*uv, "pip", "install", "--quiet", "--python", "my env", package)
    run(tmp_path / "my env/bin/trajlib", "demo", "--minutes", "0.2")
    assert "Sample trips" in (tmp_path / "demo/report.html").read_text()
