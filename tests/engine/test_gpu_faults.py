"""What goes wrong with GPUs, as far as a computer without one can show it."""

import numpy as np
import onnxruntime
import pytest
import torch

from lenscast import LenscastError
from lenscast.aug.fusion.batch_warp import WarpBatch
from lenscast.aug.fusion.warp import Warp
from lenscast.core.nvidia import Gpu, torch_build
from lenscast.models import device
from lenscast.models.load import TorchBackend
from lenscast.runtime import backends
from lenscast.runtime.backends import onnx
from support import tiny_bundles as tiny

NEW, OLD = Gpu("RTX 4060", (8, 9), 13000), Gpu("GTX 1080", (6, 1), 13000)

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these take CUDA to be broken")


@pytest.mark.parametrize(
    ("gpu", "build"),
    [
        (NEW, "cu130"),
        (OLD, "cu126"),
        (NEW._replace(driver=12040), "cu126"),
        (NEW._replace(driver=11080), "cpu"),
        (Gpu("Tesla K80", (3, 7), 12000), "cpu"),
        (None, "cpu"),
    ],
)
def test_the_build_of_torch_suits_the_card_and_its_driver(gpu, build):
    assert torch_build(gpu) == build


def test_a_gpu_that_cannot_compute_is_passed_over(monkeypatch):
    monkeypatch.setattr(device, "_present_devices", lambda: ["cuda:0", "cpu"])  # torch really fails on it
    monkeypatch.setattr(device, "first_gpu", lambda: OLD)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert device.available_devices() == ["cpu"]
    assert device.pick_device().type == device.pick_device("auto", 0).type == "cpu"
    with pytest.raises(LenscastError, match=r"cannot compute.*GTX 1080.*newer card.*whl/cu126"):
        device.pick_device("cuda")


def test_a_build_without_cuda_is_named_as_the_cause(monkeypatch):
    assert device.why_gpu_is_unused() is None
    monkeypatch.setattr(device, "first_gpu", lambda: NEW)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "RTX 4060 is not used, because this PyTorch was built without CUDA" in device.why_gpu_is_unused().reason
    assert device.why_gpu_is_unused().command.endswith("whl/cu130")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "Unable to find a valid cuDNN algorithm to run convolution",
    ],
)
def test_the_libraries_own_allocation_errors_count_as_out_of_memory(message):
    assert device.is_out_of_memory(RuntimeError(message))
    assert not device.is_out_of_memory(RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"))


def test_a_checkpoint_answers_without_tf32():
    class Reporting(torch.nn.Module):
        def forward(self, inputs):
            return inputs + torch.backends.cudnn.allow_tf32

    assert TorchBackend(Reporting(), torch.device("cpu")).run(np.zeros((1, 1), np.float32))["output"] == 0
    assert torch.backends.cudnn.allow_tf32


def test_a_cuda_provider_that_loads_but_cannot_run_gives_way_to_the_cpu(tmp_path, monkeypatch):
    class WithoutCudnn(onnxruntime.InferenceSession):
        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def run(self, *arguments):
            raise onnxruntime.capi.onnxruntime_pybind11_state.Fail("CUDNN_BACKEND_API_FAILED")

    path = tiny.classifier(tmp_path / "model") / "model.onnx"
    on_cpu = onnx.OnnxBackend(path)
    batch = np.ones((1, *on_cpu._session.get_inputs()[0].shape[1:]), np.float32)
    monkeypatch.setattr(onnx, "_cuda_session", lambda path: WithoutCudnn(path, providers=["CPUExecutionProvider"]))
    monkeypatch.setattr(backends, "first_gpu", lambda: NEW)
    backend = onnx.OnnxBackend(path)
    assert backends.hardware_of(backend).startswith("RTX 4060")
    np.testing.assert_array_equal(backend.run(batch)["output"], on_cpu.run(batch)["output"])
    assert (backend.provider, backends.hardware_of(backend)) == ("CPUExecutionProvider", backends.hardware_of(on_cpu))


def test_an_image_warped_on_the_device_does_not_depend_on_its_batch():
    rng, turn = np.random.default_rng(0), np.array([[0.9, 0.13, 1.7], [-0.13, 0.9, 5.2], [0, 0, 1]])
    small, large = (
        Warp(rng.integers(0, 256, (*shape, 3), np.uint8), turn, (32, 32), None, None) for shape in ((37, 41), (90, 77))
    )
    batches = (WarpBatch.of(each, pinned=False) for each in ([small], [large, small]))
    alone, together = (batch.render(torch.device("cpu")) for batch in batches)
    assert torch.equal(alone[0], together[1])
