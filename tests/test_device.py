"""What a user with a GPU is told when gsplat cannot be built."""

import pytest
import torch

from splat4d.render import device, gsplat_build


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """A GPU, and only the programs in `tmp_path`."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(gsplat_build, "_wheel_compilers", list)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))

    def add_program(name, output=""):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
        (tmp_path / name).chmod(0o755)

    return add_program


@pytest.mark.parametrize(
    ("nvcc", "cause", "remedy"),
    [
        (None, "nvcc, is not installed", ".[cuda]"),
        ("release 11.8", "not the compiler for CUDA 13", ".[cuda]"),
        ("release 13.0", "no C++ compiler", "g++"),
    ],
)
def test_the_cause_and_the_remedy_are_given_before_going_on_with_the_cpu(bare_machine, capsys, nvcc, cause, remedy):
    if nvcc:
        bare_machine("nvcc", nvcc)
    assert device.usable_device("cuda:0").type == "cpu"
    message = capsys.readouterr().err
    assert cause in message and remedy in message and "CPU" in message


def test_a_failed_compilation_is_explained_and_logged(bare_machine, monkeypatch, capsys, tmp_path):
    from torch.utils import cpp_extension

    def fail(**_):
        raise RuntimeError("Error building extension\next.cpp: fatal error: Python.h: No such file or directory")

    bare_machine("nvcc", "release 13.0")
    bare_machine("c++")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(cpp_extension, "load", fail)
    assert device.usable_device().type == "cpu"
    assert "python3-dev" in capsys.readouterr().err
    assert "Python.h" in (tmp_path / "splat4d_gsplat/failure.log").read_text()


def test_a_driver_that_torch_cannot_use_is_mentioned(bare_machine, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.usable_device().type == "cpu" and not capsys.readouterr().err
    bare_machine("nvidia-smi")
    assert device.usable_device().type == "cpu" and "driver" in capsys.readouterr().err


def test_a_working_gpu_is_chosen(bare_machine, monkeypatch):
    monkeypatch.setattr(device, "load_gsplat", lambda: None)
    assert device.usable_device("cuda:1") == torch.device("cuda:1")
