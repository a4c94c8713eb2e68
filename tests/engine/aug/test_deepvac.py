"""Chains, ops and composers as DeepVAC's users write them."""

import random
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from lenscast import LenscastError, Sample, deepvac
from lenscast.aug import Chain
from lenscast.aug.catalog import Catalog
from lenscast.aug.deepvac_names import ALIASES, UNSUPPORTED
from lenscast.aug.ops import BUILT_IN
from lenscast.deepvac import AttrDict, AugChain, AugFactory, CvAugBase, CvAugBase2, PilAugBase, new
from support.drawn_projects import scene

GENERAL = """Speckle Affine Perspect Gaussian Horline Verline LRmotion UDmotion Noisy Distort Stretch Perspective Motion
Dark HalfDark IPCFace RandomCropDark ColorJitter BrightnessJitter ContrastJitter RandomColorJitter Mosaic"""
FACE = """RandomRotateFacialKpList RandomFilpFacialKpList CropFacialWithBoxesAndLmks BrightDistortFacial
ContrastDistortFacial SaturationDistortFacial HueDistortFacial MirrorFacial Pad2SquareFacial ResizeSubtractMeanFacial"""


class BlueAug(CvAugBase):
    def auditConfig(self):
        self.config.level = self.addUserConfig("level", self.config.level, 200)

    def forward(self, img):
        img[..., 0] = self.config.level
        return img


class NegativeAug(PilAugBase):
    def forward(self, img):
        return ImageOps.invert(img)


class UpsideDownAug(CvAugBase2):
    def forward(self, img):
        return [cv2.flip(part, 0) for part in img]


class Factory(AugFactory):
    def initProducts(self):
        super().initProducts()
        for kind in (BlueAug, NegativeAug, UpsideDownAug):
            self.addProduct(kind.__name__, kind)


def to_face_labels():
    return [np.float32([[30, 20, 50, 40]]), np.float32([[34, 26, 46, 26, 40, 31, 35, 36, 45, 36]]), np.array([1])]


@pytest.mark.parametrize("name", [*GENERAL.split(), *FACE.split()])
def test_general_and_face_names_resolve_and_can_be_imported(name):
    assert Chain(f"{name}Aug")(scene(0)).dtype == np.uint8
    image, (boxes, landmarks, _) = getattr(deepvac, f"{name}Aug")(new())([scene(0), to_face_labels()])
    assert (image.shape[2], boxes.shape, landmarks.shape) == (3, (1, 4), (1, 10))


def test_the_manual_lists_every_op_and_every_name():
    docs = Path(__file__).parents[3] / "docs"
    manual = "".join((docs / page).read_text(encoding="utf-8") for page in ("augmentation.md", "deepvac.md"))
    theirs = [f"{name.removesuffix('Aug')}Aug" for name in (*GENERAL.split(), *ALIASES, *UNSUPPORTED)]
    assert [name for name in (*theirs, *(kind.__name__ for kind in BUILT_IN)) if f"`{name}`" not in manual] == []
    for name, text in ALIASES.items():
        assert f"`{text}`" in manual
        assert Chain(name)(scene(0)).ndim == 3


def test_their_settings_are_translated():
    config = new()
    config.aug.MotionAug = AttrDict(degree=5)
    config.aug.HorlineAug = AttrDict(space=9, color=255)
    config.aug.ResizeSubtractMeanFacialAug = AttrDict(img_dim=96, rgb_means=(104, 117, 123))
    config.aug.CropFacialWithBoxesAndLmksAug = AttrDict(img_dim=96)
    motion, lines = AugChain("MotionAug => HorlineAug", config).ops.values()
    assert (motion.length, lines.space, lines.level) == (5, 9, 255)
    assert deepvac.RetinaAugComposer(config)([scene(0), to_face_labels()])[0].shape == (96, 96, 3)


def test_a_users_op_gets_bgr_or_pil_whatever_comes_before():
    config, black = new(), np.zeros((4, 4, 3), np.uint8)
    config.aug.BlueAug.level = 55
    chain = Factory("BlueAug => Flip => NegativeAug => Flip", config)
    assert chain(Sample(black)).image[0, 0].tolist() == [255, 255, 200]
    assert chain(Image.fromarray(black)).getpixel((0, 0)) == (255, 255, 200)
    assert not black.any()
    assert Factory("Blue(level=7) => Pil2CvAug", config)(black)[0, 0].tolist() == [7, 0, 0]
    assert config.aug.BlueAug.level == 55


def test_built_in_ops_take_arrays_as_bgr():
    blue = np.uint8([[(255, 0, 0)]])
    assert AugChain("Grey", new())(blue)[0, 0, 0] == 29
    assert AugChain("Cv2PilAug", new())(blue).getpixel((0, 0)) == (0, 0, 255)


def test_a_two_part_op_moves_a_mask():
    sample = Sample(scene(0), mask=scene(1)[..., 0] // 128, boxes=np.float32([[0, 0, 9, 9]]))
    result = Factory("UpsideDownAug", new())(sample)
    assert np.array_equal(result.image, sample.image[::-1])
    assert np.array_equal(result.mask, sample.mask[::-1])
    assert len(result.boxes) == 0, "no box stays where its object no longer is"


def test_a_mandatory_setting_is_asked_for():
    class NeedyAug(CvAugBase):
        def auditConfig(self):
            self.addUserConfig("side", self.config.side, 640, True)

    with pytest.raises(LenscastError, match=r"config.aug.NeedyAug.side has to be set.*640"):
        NeedyAug(new())


def test_an_op_that_uses_the_global_generators_is_repeatable():
    class GrainAug(CvAugBase):
        def forward(self, img):
            return img + np.random.randn(*img.shape) * random.uniform(5, 9)

    chain = Chain("Grain", catalog=Catalog(own={"GrainAug": GrainAug}))
    first, again, other = (chain(Sample(scene(0)), np.random.default_rng(seed)).image.tobytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("add", ["addAugChain", "addAugFactory"])
def test_a_users_composer_with_a_factory_and_a_transform_from_the_config(add):
    from torchvision import transforms

    class Mine(deepvac.DiceComposer):
        def __init__(self, deepvac_config):
            super().__init__(deepvac_config)
            getattr(self, add)("tensor", Factory("MotionAug => Cv2PilAug => finish", deepvac_config), 0.2)
            getattr(self, add)("array", Factory("SpeckleAug || AffineAug || BlueAug ", deepvac_config), 0.5)

    config = new()
    config.aug.Factory = AttrDict(finish=transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.2)]))
    composer, rng = Mine(config), np.random.default_rng(0)
    assert {tuple(composer(scene(0), rng).shape) for _ in range(20)} == {(3, 60, 80), (60, 80, 3)}


def test_ops_are_added_to_a_composer_s_chain():
    composer, rng = deepvac.Composer(new()), np.random.default_rng(0)
    composer.addAugChain("all", AugChain("Flip", new()))
    composer.addAugChain("one", AugChain("Grey || Noise", new()))
    composer.addOp("all", BlueAug(new()))
    composer.addOp("one", NegativeAug(new()))
    plans = {" ".join(op.title for op in composer.plan(rng)) for _ in range(50)}
    assert plans == {f"Flip BlueAug {last}" for last in ("Grey", "Noise", "NegativeAug")}


@pytest.mark.parametrize("kind", [deepvac.FaceAugComposer, deepvac.OcrAugComposer])
def test_their_composers_vary_a_picture(kind):
    rng = np.random.default_rng(0)
    assert len({kind(new())(scene(0), rng).tobytes() for _ in range(20)}) > 8
