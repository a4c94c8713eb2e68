import pytest
from huggingface_hub.utils import _xet_progress_reporting as xet

import lenscast
from lenscast.backbones import download
from lenscast.backbones.catalog import CATALOG
from lenscast.core.progress import silent

RESNET = CATALOG["resnet18"].source


def test_weights_that_we_have_tested_are_pinned():
    assert {entry.source for entry in CATALOG.values() if entry.weights_tested} <= set(download.REVISIONS)


def test_progress_never_goes_back_with_xet():
    seen = []
    bar = download._progress_bar("", lambda message, done, total: seen.append((done, total)))
    with xet.XetDownloadProgressReporter(reconstruction_desc="", total=100, log_level=20, tqdm_class=bar) as reporter:
        for received, written in ((40, 0), (80, 10), (110, 50), (110, 100)):

            class Report:
                total_bytes, total_bytes_completed, total_transfer_bytes_completed = 100, written, received
                total_bytes_completion_rate = total_transfer_bytes_completion_rate = 1

            reporter.update_progress(Report)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((40, 100), (100, 100))


def test_fetched_weights_serve_a_computer_without_a_network(tmp_path, monkeypatch):
    try:
        (file,) = lenscast.fetch_weights(tmp_path / "stick", ["resnet18"])
    except download.DownloadError:
        pytest.skip("the weights cannot be downloaded")
    assert file == tmp_path / "stick" / RESNET / "model.safetensors"
    monkeypatch.setenv("LENSCAST_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(download.DownloadError, match=f"lenscast fetch-weights FOLDER {RESNET}"):
        download.download(RESNET, silent)
    (tmp_path / "stick").rename(tmp_path / "weights")
    assert download.download(RESNET, silent) == tmp_path / "weights" / RESNET / "model.safetensors"


@pytest.mark.parametrize("name", ["resnet", "../up", "timm/../../up", "/root", "C:/up"])
def test_a_name_that_is_no_repository_is_refused(tmp_path, name):
    with pytest.raises(lenscast.LenscastError, match="neither a backbone nor a repository"):
        lenscast.fetch_weights(tmp_path, [name])
