import copy
import os

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

import lenscast
from lenscast.backbones.build import build_backbone, build_for_maps
from lenscast.backbones.catalog import CATALOG
from lenscast.backbones.download import DownloadError, download
from lenscast.backbones.weights import load_published
from lenscast.config import Config
from lenscast.core.progress import silent
from lenscast.models.device import avoid_cpu_crash
from support.training import command


def published(name):
    try:
        return download(CATALOG[name].source, silent)
    except DownloadError:
        pytest.skip(f"the weights of {name} cannot be downloaded here")


@pytest.mark.parametrize("name", CATALOG)
def test_the_list_states_the_true_size_and_licence(name):
    entry = CATALOG[name]
    with torch.device("meta"):
        backbone = build_backbone(name, 224)
    assert sum(parameter.numel() for parameter in backbone.parameters()) / 1e6 == pytest.approx(
        entry.parameters, abs=0.06
    )
    assert sorted(map(id, backbone.parameters())) == sorted(id(p) for layer in backbone.layers() for p in layer)
    assert backbone.source == entry.source
    if entry.source.startswith("timm/"):
        assert timm.models.get_pretrained_cfg(entry.source[5:]).license == entry.licence.lower()


@pytest.mark.full
@pytest.mark.parametrize("name", [*CATALOG, "test_vit"])
def test_every_backbone_takes_steps_and_exports(shapes_project, name):
    settings = {"backbones.name": name, "backbones.pretrained": False, "core.image_size": 40, "core.epoch_num": 1}
    run = lenscast.train(shapes_project, settings=settings)
    assert [bundle.status for bundle in lenscast.export(run, "onnx,torchscript")] == ["verified"] * 2


def test_repvgg_folds_into_plain_convolutions():
    backbone, images = build_backbone("repvgg", 64).eval(), torch.randn(2, 3, 64, 64)
    before = backbone(images).summary
    backbone.fold()
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in backbone.modules())
    torch.testing.assert_close(backbone(images).summary, before, rtol=1e-3, atol=1e-3)


def test_our_dinov2_computes_what_timms_does_from_the_published_weights():
    path, images = published("dinov2-small"), torch.randn(2, 3, 112, 112)
    ours, weights = build_backbone("dinov2-small", 110).eval(), load_file(path)
    load_published(ours, "dinov2-small", path)
    renamed = {"cls_token": weights["embeddings.cls_token"], "pos_embed": weights["embeddings.position_embeddings"]}
    for name, value in ours.state_dict().items():
        for old, new in {
            "patches": "patch_embed.proj",
            "qkv": "attn.qkv",
            ".proj": ".attn.proj",
            "fc": "mlp.fc",
        }.items():
            if old in name:
                name = name.replace(old, new)
                break
        renamed[name.replace("gain1", "ls1.gamma").replace("gain2", "ls2.gamma")] = value
    del renamed["positions"], renamed["class_token"]
    theirs = timm.create_model("vit_small_patch14_dinov2", img_size=112).eval()
    theirs.load_state_dict(timm.models.vision_transformer.checkpoint_filter_fn(renamed, theirs))
    tokens = theirs.forward_features(images)
    torch.testing.assert_close(
        ours(images).summary, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1), rtol=0, atol=1e-3
    )


def test_the_default_preset_learns_from_the_published_weights(shapes_project):
    published("dinov2-small")
    run = lenscast.train(shapes_project)
    assert (run.record.plan.backbone, run.metrics["accuracy"]) == ("dinov2-small", 1)
    assert lenscast.export(run)[0].status == "verified"


def test_a_local_weights_file_replaces_the_download(shapes_project, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, tmp_path / "weights.safetensors")
    settings = {"backbones.name": "test_resnet", "backbones.weights": tmp_path / "weights.safetensors"}
    run = lenscast.train(shapes_project, "fast", settings={**settings, "core.epoch_num": 0})
    assert torch.equal(load_file(run.model_path)["backbone.net.conv1.0.weight"], weights["conv1.0.weight"])
    with pytest.raises(lenscast.LenscastError, match="does not hold the weights of resnet18"):
        lenscast.train(shapes_project, settings={**settings, "backbones.name": "resnet18"})


def test_offline_the_choices_are_named(shapes_project, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = command("train", shapes_project.folder, env=offline)
    assert done.returncode == 2
    assert "backbones.weights" in done.stderr
    assert "backbones.pretrained=false" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_thin_strided_convolution_trains_and_computes_the_same():
    plain = torch.nn.Conv2d(3, 48, 1, 2)
    changed = copy.deepcopy(plain)
    avoid_cpu_crash(changed)
    for count in (2, 7, 23, 24, 31):
        images = torch.randn(count, 41, 41, 3).permute(0, 3, 1, 2)
        torch.testing.assert_close(changed(images), plain(images))
        changed(images).square().sum().backward()


@pytest.mark.parametrize(("name", "columns"), [("resnet18", 16), ("mobilenetv3", 16), ("repvgg", 16), ("convnext", 8)])
def test_a_reader_keeps_the_columns_where_its_backbone_can(name, columns):
    backbone, line = build_for_maps(Config(), name, (64, 32), 8).eval(), torch.randn(1, 3, 32, 64)
    backbone.halve_horizontal_stride()
    before = backbone(line).maps[-1]
    backbone.fold()
    assert before.shape[2:] == (4, columns)
    assert torch.allclose(backbone(line).maps[-1], before, atol=1e-3)
