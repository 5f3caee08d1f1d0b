import os
import subprocess
import sys


def test_workers_that_start_together_compile_a_kernel_once(tmp_path):
    code = "from trajlib.core.geo import distances_m as f; import numpy; f(*numpy.ones((4, 1)))"
    code += "; print(len(f.stats.cache_misses))"
    options = {"env": os.environ | {"TRAJLIB_CACHE": str(tmp_path)}, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(3)]
    assert sorted(int(worker.communicate()[0]) for worker in workers) == [0, 0, 1]


def test_editing_what_a_kernel_imports_compiles_it_again(tmp_path):
    (tmp_path / "plug").mkdir()
    (tmp_path / "plug/kernels.py").write_text(
        "from trajlib.core.jit import kernel\nfrom plug.numbers import N\n"
        "@kernel\ndef f():\n return N"
    )
    command = [sys.executable, "-B", "-c", "from plug.kernels import f; print(f())"]
    for number in (1, 2):
        (tmp_path / "plug/numbers.py").write_text(f"N = {number}")
        environment = os.environ | {"TRAJLIB_CACHE": str(tmp_path)}
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == number
