"""Compiles gsplat's CUDA kernels once, with progress, and explains what stops it."""

import importlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import ModuleType

import psutil
import torch
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

EXTRA = 'install the `cuda` extra (pip install ".[cuda]" in the splat4d checkout)'
BYTES_PER_COMPILER = 4 << 30


class BuildError(Exception):
    """gsplat cannot be built here. The message gives the cause and the remedy."""


def load_gsplat() -> None:
    """Make gsplat's kernels callable, compiling them if need be."""
    try:
        importlib.import_module("gsplat.csrc")  # there when gsplat came precompiled, or after the first call
    except ImportError:
        # gsplat looks here before it starts a build of its own, which knows nothing of the compiler wheels.
        sys.modules["gsplat.csrc"] = _compile(find_toolkit())


def find_toolkit() -> Path:
    """A CUDA toolkit that matches torch: NVIDIA's wheels, or else the system's."""
    wanted = str(torch.version.cuda).split(".")[0]
    found = [*_wheel_compilers(), shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin")]
    cause = "NVIDIA's compiler, nvcc, is not installed"
    for nvcc in filter(None, [*found, shutil.which("nvcc")]):
        banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False).stdout
        release = re.search(r"release (\d+)", banner)
        if release and release[1] == wanted:
            return Path(nvcc).resolve().parents[1]
        cause = f"{nvcc} is not the compiler for CUDA {wanted}, which torch uses"
    raise BuildError(f"{cause}. To fix it, {EXTRA}.")


def _wheel_compilers() -> list[str]:
    wheels = importlib.metadata.distributions(name="nvidia-cuda-nvcc")
    return [str(file.locate()) for wheel in wheels for file in wheel.files or [] if file.stem == "nvcc"][:1]


def _compile(toolkit: Path) -> ModuleType:
    import gsplat
    from torch.utils import cpp_extension

    if not shutil.which(cpp_extension.get_cxx_compiler()):
        raise BuildError("there is no C++ compiler. To fix it, install one (on Debian or Ubuntu: apt install g++).")
    source_folder = Path(gsplat.__file__).parent / "cuda" / "csrc"
    sources = sorted([*source_folder.glob("*.cu"), *source_folder.glob("*.cpp")])
    folder = Path(cpp_extension._get_build_directory("splat4d_gsplat", verbose=False))
    for runtime in toolkit.glob("lib/libcudart.so.*"):  # the wheels lack the plain name that the linker asks for
        (folder / "libcudart.so").unlink(missing_ok=True)
        (folder / "libcudart.so").symlink_to(runtime)

    cpp_extension.CUDA_HOME = str(toolkit)
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # ninja, in an environment that is not activated
    jobs = min(os.cpu_count() or 1, psutil.virtual_memory().available // BYTES_PER_COMPILER)
    os.environ.setdefault("MAX_JOBS", str(max(jobs, 1)))
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
    with ThreadPoolExecutor(1) as pool, Progress(*columns, transient=True) as progress:
        build = pool.submit(
            cpp_extension.load,
            name="splat4d_gsplat",
            sources=[str(source) for source in sources],
            extra_cflags=["-O3"],
            extra_cuda_cflags=["-O3", "--use_fast_math"],
            extra_ldflags=["-L."],
            extra_include_paths=[str(source_folder), str(source_folder / "third_party" / "glm")],
            build_directory=str(folder),
        )
        task = progress.add_task("Compiling gsplat's CUDA kernels (first use only)", total=len(sources))
        while wait([build], timeout=0.5).not_done:
            progress.update(task, completed=len(list(folder.glob("*.o"))))
    try:
        return build.result()
    except (RuntimeError, ImportError, OSError, ValueError) as error:
        log = folder / "failure.log"
        log.write_text(str(error))
        raise BuildError(f"{diagnose(str(error))} The whole output is in {log}.") from error


def diagnose(output: str) -> str:
    """The cause and the remedy of a failed build, from the compiler's output."""
    if "Python.h" in output:
        return "Python's headers are missing. To fix it, install them (on Debian or Ubuntu: apt install python3-dev)."
    if "unsupported GNU version" in output:
        return "nvcc does not support this g++. To fix it, install an older one and name it in CC and CXX."
    if "Unsupported gpu architecture" in output:
        return f"CUDA {torch.version.cuda} no longer supports this GPU. It needs a torch built for an older CUDA."
    if "Killed" in output:
        return "the compiler ran out of memory. To fix it, set MAX_JOBS=1."
    first = next((line for line in output.splitlines() if "error:" in line), output.strip().split("\n")[0])
    return f"the build failed ({first.strip()[:300]}). If nvcc is the system's own, {EXTRA}."
