"""A GPU is seldom at hand, so its benchmark is rehearsed on the CPU, with gsplat's calls in torch."""

import gsplat
import torch

from benchmarks import gpu
from splat4d.demo.film import Shoot

import reference


def test_the_gpu_benchmark_runs_to_its_end(monkeypatch, capsys):
    for name, stand_in in vars(reference.GSPLAT).items():
        monkeypatch.setattr(gsplat.rendering, name, stand_in)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: 0)
    gpu.compare(Shoot(6, 40, 32), Shoot(2, 64, 48), 5, torch.device("cpu"))
    assert capsys.readouterr().out.count("dB held out") == 3
