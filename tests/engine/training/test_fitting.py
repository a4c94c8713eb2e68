import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, TensorDataset

from lenscast.core.errors import LenscastError
from lenscast.datasets import Stream
from lenscast.training.fitting import evaluate, fit, predict
from lenscast.training.loop import Hook

X = np.random.default_rng(0).normal(size=(33, 2))
Y = X @ [2, -1] + 3
PAIRS = Stream.from_tensor_slices((X, Y))


@pytest.fixture
def line():
    torch.manual_seed(0)
    return nn.Linear(2, 1)


def test_fit_takes_the_steps_of_a_hand_written_loop(line):
    twin = nn.Linear(2, 1)
    twin.load_state_dict(line.state_dict())
    optimizer, stream = torch.optim.SGD(twin.parameters(), 0.1), PAIRS.shuffle(33, seed=0).batch(8)
    for _ in range(20):
        for x, y in stream:
            optimizer.zero_grad()
            mse_loss(twin(x.float())[:, 0], y.float()).backward()
            optimizer.step()
    history = fit(
        line,
        PAIRS.shuffle(33, seed=0).batch(8).prefetch(),
        mse_loss,
        epochs=20,
        optimizer=torch.optim.SGD(line.parameters(), 0.1),
        validation=PAIRS.batch(8),
        device="cpu",
    )
    torch.testing.assert_close(line.state_dict(), twin.state_dict())
    assert len(history) == 20
    assert history[-1]["val_loss"] < 1e-6 < history[0]["loss"]
    np.testing.assert_allclose(predict(line, PAIRS.batch(8))[:, 0], Y, atol=1e-3)


def test_evaluate_weighs_a_short_batch_by_its_rows(line):
    errors = line(torch.tensor(X).float())[:, 0].detach().numpy() - Y
    scores = evaluate(line, PAIRS.batch(8), mse_loss, {"mae": nn.L1Loss()})
    assert scores == pytest.approx({"loss": np.mean(errors**2), "mae": np.mean(abs(errors))})


def test_steps_per_epoch_go_on_where_the_last_epoch_ended(line):
    seen, threads = [], threading.active_count()
    stream = PAIRS.take(3).batch(1).prefetch(2).map(lambda x, y: seen.append(y.item()) or (x, y))
    fit(line, stream, mse_loss, epochs=2, steps_per_epoch=2, validation=PAIRS.repeat().batch(2), validation_steps=1)
    assert seen == [*Y[:3], Y[0]]
    assert threading.active_count() == threads


def test_a_hook_ends_an_endless_stream(line):
    class Enough(Hook):
        def after_step(self, loop):
            loop.done = loop.step == 3

    assert len(fit(line, PAIRS.repeat().batch(4).prefetch(), mse_loss, hooks=[Enough()])) == 1


def test_a_data_loader_whose_last_batch_is_one_row():
    model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    loader = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y > 3).long()), 8)
    fit(model, loader, cross_entropy, epochs=2)
    assert model[1].num_batches_tracked == 8
    torch.testing.assert_close(predict(model, loader), predict(model, [X]))
    assert all(module.training for module in model.modules())


def test_several_inputs_and_outputs(line):
    class Named(nn.Module):
        def __init__(self):
            super().__init__()
            self.line = line

        def forward(self, inputs):
            return {"y": self.line(torch.stack([inputs["a"], inputs["b"]], 1))[:, 0]}

    model, stream = Named(), PAIRS.map(lambda x, y: ({"a": x[0], "b": x[1]}, {"y": y})).batch(8)
    history = fit(model, stream, lambda outputs, targets: mse_loss(outputs["y"], targets["y"]), epochs=2)
    assert history[1]["loss"] < history[0]["loss"]
    assert predict(model, stream)["y"].shape == (33,)


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (PAIRS.take(0), "gave no batches"),
        ((batch for batch in [(X, Y)]), "only once"),
        (PAIRS, "Add a batch step"),
        (Stream.range(4).batch(2), "must be a pair"),
    ],
)
def test_a_stream_that_cannot_train_gets_a_message(line, stream, words):
    with pytest.raises(LenscastError, match=words):
        fit(line, stream, mse_loss, epochs=2)
