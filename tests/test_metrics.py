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
    left = (torch.arange(64) < 32).expand(48, 64)
    spoilt = torch.where(left[..., None], truth, noise)
    inside, outside = (metrics.masked_scores(spoilt, truth, mask, True)["mlpips"] for mask in (left, ~left))
    assert 0 == inside < outside


def test_masked_scores_count_only_the_mask_and_without_one_are_the_plain_scores():
    truth, noise = torch.rand(2, 48, 64, 3, generator=torch.Generator().manual_seed(0))
    picture, left = truth.lerp(noise, 0.3), (torch.arange(64) < 32).expand(48, 64)
    plain = {"mpsnr": metrics.psnr(picture, truth), "mssim": metrics.ssim(picture, truth)}
    for mask in left | ~left, left & ~left:
        assert metrics.masked_scores(picture, truth, mask, False) == pytest.approx(plain, abs=1e-4)
    scores = metrics.masked_scores(picture, truth, left, False)
    assert scores == metrics.masked_scores(picture * left[..., None], truth, left, False)
    assert scores["mpsnr"] == pytest.approx(metrics.psnr(picture[:, :32], truth[:, :32]))
    assert plain["mssim"] < scores["mssim"] < 1
