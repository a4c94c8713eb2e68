"""Base classes for DeepVAC-style ops, and the adapter that runs such an op in a chain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from lenscast.aug import image_types
from lenscast.aug.op import Op, Rng
from lenscast.aug.plan import Augmentation, DirectCall
from lenscast.aug.rng import seed_global_rngs
from lenscast.config import AttrDict, Config, fork
from lenscast.core.errors import LenscastError
from lenscast.labels.sample import Sample


class ConfigMixin:
    """Exposes `config.aug.<ClassName>` as `self.config`."""

    def _configure(self, deepvac_config: Config | None) -> None:
        self.deepvac_config = deepvac_config or Config()
        self.deepvac_aug_config = self.deepvac_config.aug
        self.config: AttrDict = getattr(self.deepvac_aug_config, self.name())
        self.auditConfig()

    def name(self) -> str:
        return type(self).__name__

    def auditConfig(self) -> None:
        """Override this to validate settings and give them defaults."""

    def addUserConfig(
        self, config_name: str, user_give: Any = None, developer_give: Any = None, is_user_mandatory: bool = False
    ) -> Any:
        if user_give is None and (is_user_mandatory or developer_give is None):
            advice = "" if developer_give is None else f" Its author suggests {developer_give!r}."
            raise LenscastError(f"config.aug.{self.name()}.{config_name} has to be set.{advice}")
        return developer_give if user_give is None else user_give

    def setAttr(self, key: str, value: Any) -> None:
        self.config[key] = value

    def getAttr(self, key: str) -> Any:
        return self.config[key]


class AugBase(ConfigMixin, Augmentation):
    """`forward` receives the image or, if `input_len` is above 1, a list of the image and its labels."""

    bgr: ClassVar[bool] = True
    family: ClassVar[str] = "Your ops"
    input_len = 1

    def __init__(self, deepvac_config: Config | None = None) -> None:
        self._configure(deepvac_config)

    @classmethod
    def as_step(cls, config: Config, params: Mapping[str, Any]) -> Augmentation:
        if not params:
            return cls(config)
        config = fork(config, "aug")  # parameters in the text apply to this step only
        getattr(config.aug, cls.__name__).update(params)
        return cls(config)

    def forward(self, img: Any) -> Any:
        raise NotImplementedError(f"{self.name()} needs a forward(img) method")

    def auditImg(self, img: Any) -> Any:
        return img

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [DeepvacAdapter(op=self)]

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != 1 or options or isinstance(inputs[0], Sample):
            return super().__call__(*inputs, **options)
        value = image_types.map_image(inputs[0], self.auditImg)
        return self._forward(value) if self.input_len > 1 else image_types.map_image(value, self._forward)

    def _forward(self, value: Any) -> Any:
        result = self.forward(value)
        return value if result is None else result  # None means that the op worked in place

    @staticmethod
    def pillow2cv(pillow_img: Image.Image, is_rgb2bgr: bool = True) -> Any:
        return image_types.to_array(image_types.to_pixels(pillow_img).copy(), is_rgb2bgr)

    @staticmethod
    def cv2pillow(cv_img: Any, is_bgr2rgb: bool = True) -> Image.Image:
        return Image.fromarray(image_types.to_pixels(cv_img, is_bgr2rgb))

    @staticmethod
    def isPil(img: Any) -> bool:
        return isinstance(img, Image.Image)

    @staticmethod
    def isNumpy(img: Any) -> bool:
        return isinstance(img, np.ndarray)


class CvAugBase(AugBase):
    """`forward` gets a BGR array."""

    def auditImg(self, img: Any) -> Any:
        return self.pillow2cv(img) if self.isPil(img) else img


class CvAugBase2(CvAugBase):
    """`forward` gets `[BGR array, labels]`: a mask, `[boxes, landmarks, labels]`, or a class number."""

    input_len = 2


class PilAugBase(AugBase):
    """`forward` gets a PIL image."""

    def auditImg(self, img: Any) -> Any:
        return self.cv2pillow(img) if self.isNumpy(img) else img


class DeepvacAdapter(Op):
    """Runs an `AugBase` in a chain."""

    op: Any

    @property
    def title(self) -> str:
        return self.op.name()

    def direct(self, bgr: bool) -> DirectCall | None:
        return self._call if bgr else None

    def _call(self, value: Any, rng: Rng) -> Any:
        with seed_global_rngs(rng):
            return self.op(value)

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        image = image_types.to_array(sample.image, bgr=True)
        if self.op.input_len == 1:
            result = _result_to_sample(self._call(image, rng))
            if result.image.shape != image.shape and (sample.boxes is not None or sample.mask is not None):
                raise TypeError("it changes the picture's size and leaves its labels behind; derive it from CvAugBase2")
            return replace(sample, image=result.image)
        if sample.mask is not None:
            result = _result_to_sample(self._call([image, sample.mask.copy()], rng))
            if result.mask is None:
                raise TypeError("it should return [image, mask], both of one size")
            if sample.boxes is not None and not np.array_equal(result.mask, sample.mask):
                sample = sample.with_objects(np.zeros(len(sample.boxes), bool))  # their new positions are unknown
            return replace(sample, image=result.image, mask=result.mask)
        if sample.boxes is None:
            return replace(sample, image=_result_to_sample(self._call([image, sample.label], rng)).image)
        result = _result_to_sample(self._call([image, image_types.to_face_labels(sample)], rng))
        if result.boxes is None:
            raise TypeError("it should return [image, [boxes, landmarks, labels]]")
        same = len(result.boxes) == len(sample.boxes)  # otherwise it is unknown which objects remain
        return replace(
            sample,
            image=result.image,
            boxes=result.boxes,
            box_labels=result.box_labels,
            points=None if sample.points is None else result.points,
            polygons=sample.polygons if np.array_equal(result.boxes, sample.boxes) else None,
            ignored=sample.ignored if same else None,
            texts=sample.texts if same else None,
        )


def _result_to_sample(value: Any) -> Sample:
    """Convert an op's result. Arithmetic may have changed the image's dtype, but its range is still 0 to 255."""

    def as_bytes(image: Any) -> Any:
        wide = isinstance(image, np.ndarray) and image.dtype != np.uint8
        return np.rint(image).clip(0, 255).astype(np.uint8) if wide else image

    return image_types.to_sample(image_types.map_image(value, as_bytes), bgr=True)
