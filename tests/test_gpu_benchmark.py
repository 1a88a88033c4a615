"""A GPU is seldom at hand, so its benchmark is rehearsed on the CPU, with gsplat's calls in torch."""

import gsplat
import torch

from benchmarks import gpu
from splat4d.demo.film import Shoot, film_rig, film_video

import reference


def test_the_gpu_benchmark_runs_to_its_end(monkeypatch, capsys):
    for name, stand_in in vars(reference.GSPLAT).items():
        monkeypatch.setattr(gsplat.rendering, name, stand_in)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: 0)
    gpu.compare_video(film_video(Shoot(6, 40, 32)), 1, 5, torch.device("cpu"))
    gpu.time_rig(film_rig(16, Shoot(2, 64, 48)), 5, torch.device("cpu"))
    assert capsys.readouterr().out.count("dB held out") == 3


def test_the_race_is_to_the_highest_psnr_that_both_reach():
    assert gpu.race([(1, 20), (2, 26), (3, 30)], [(4, 22), (8, 25), (12, 24)]).startswith(
        "to 25.00 dB: 2.0 s, and plain gsplat 8.0 s, which is 4.0 times"
    )
