"""Three ways to compile a function with numba."""

import functools
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import filelock
import numba
import numpy as np

from trajlib.core.cache import cache_folder, digest

# numba compiles a function again for each integer type and literal, unless they are widened.
int64: Callable[[Any], int] = cast(Any, np.int64)
# An index that cannot be negative spares numba its check for counting from the end.
unsigned: Callable[[Any], int] = cast(Any, np.uint64)

# Of this package or a plug-in's own: `from a.b import c, d`, on one line or in brackets.
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _imported_sources(module: str) -> tuple[bytes, list[str]]:
    """Give a loaded module's source, and the modules of its package or ours that it imports."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    packages = ("trajlib", module.partition(".")[0])
    imported = []
    for parent, names in _IMPORT.findall(source.decode()):
        if parent.partition(".")[0] in packages:
            imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return source, [name for name in imported if _has_code(name)]


def _has_code(name: str) -> bool:
    """Tell a loaded module from a function, and from a package, which only holds modules."""
    return name in sys.modules and not hasattr(sys.modules[name], "__path__")


@functools.cache
def _state_of_sources(module: str) -> str:
    """Name all the code that a module's kernels can call, or take constants from."""
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imported = _imported_sources(name)
            pending += imported
    return digest(sources[name] for name in sorted(sources))


@functools.cache
def _compiling_lock() -> filelock.BaseFileLock:
    name = f"trajlib-{digest([bytes(cache_folder('kernels')), bytes(Path.home())])}.lock"
    return filelock.FileLock(Path(tempfile.gettempdir(), name))


def _under_lock(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    with _compiling_lock():
        return compile_for(signature)


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # numba notices edits to a kernel's own file only, so after an upgrade it would go on running
    # the old form of whatever that kernel calls. A folder per state of the sources prevents that.
    cache = cache_folder("kernels") / _state_of_sources(function.__module__)
    if numba.config.BOUNDSCHECK:  # numba would mix the checked code with the fast.
        cache /= "checked"
    users_cache = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache)
    try:
        compiler = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        compiled = compiler(function)
        # Workers that start together then wait for the first to compile, and load what it cached.
        compiled.compile = functools.partial(_under_lock, compiled.compile)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = users_cache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return _compile(function)


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing.

    It then needs no reference counts, which would cost more than the work in a small function
    that is handed tuples of arrays.
    """
    return _compile(function, _nrt=False, no_cfunc_wrapper=True)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function that allocates nothing into each kernel that calls it."""
    return _compile(function, _nrt=False, no_cfunc_wrapper=True, forceinline=True)
