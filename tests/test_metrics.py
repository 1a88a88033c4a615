import pytest
import torch
import torchvision

from splat4d import metrics


def test_psnr_of_a_known_error():
    assert metrics.psnr(torch.full((4, 4, 3), 0.1), torch.zeros(4, 4, 3)) == pytest.approx(20)


def test_lpips_grows_with_the_difference_once_it_has_weights(monkeypatch):
    torch.manual_seed(0)
    untrained = torchvision.models.alexnet().state_dict()
    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", lambda *_, **__: untrained)
    truth, noise = torch.rand(2, 48, 64, 3)
    assert 0 == metrics.lpips(truth, truth) < metrics.lpips(truth.lerp(noise, 0.2), truth) < metrics.lpips(noise, truth)
