import pytest
import torch

from lenscast.training.optim.muon import Muon


@pytest.mark.parametrize("shape", [(32, 16, 3, 3), (96, 24)])
def test_a_step_follows_the_gradients_singular_vectors_and_keeps_the_norm(shape):
    torch.manual_seed(0)
    weight, bias = torch.nn.Parameter(torch.randn(shape)), torch.nn.Parameter(torch.zeros(3))
    before, gradient = (
        weight.detach().clone(),
        torch.randn(shape) * torch.logspace(0, -1, shape[0]).view(-1, *[1] * (len(shape) - 1)),
    )
    weight.grad, bias.grad = gradient, torch.ones(3)
    Muon([{"params": [weight], "turning": True}, {"params": [bias]}], 1e-3).step()
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    moved = (before - weight.detach()).flatten()
    assert torch.cosine_similarity(moved, (left @ right).flatten(), 0) > 0.95
    assert moved.norm() / before.norm() == pytest.approx(8e-3, rel=0.05)
    assert weight.norm().item() == pytest.approx(before.norm().item())
    assert bias.tolist() == pytest.approx([-1e-3] * 3)
