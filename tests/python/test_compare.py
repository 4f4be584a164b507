"""Each cause is planted with OpenCV, Pillow or NumPy, on photographs and on noise."""

import re

import cv2
import numpy as np
import pytest
from PIL import Image

import camwarp

SIZE = (192, 112)
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)


def yuv_from_rgb(red, blue):
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])


def misread(rgb, standard=BT601, gains=(1, 1, 1), black=0):
    yuv = rgb @ yuv_from_rgb(*BT601).T * gains + [black, 0, 0]
    return (yuv @ np.linalg.inv(yuv_from_rgb(*standard)).T).round().clip(0, 255).astype(np.uint8)


def resized(rgb, how=Image.BILINEAR, size=SIZE, box=None):
    return np.asarray(Image.fromarray(np.ascontiguousarray(rgb)).resize(size, how, box))


def as_bytes(rgb):
    return np.moveaxis(rgb, 2, 0)


def normalised(rgb):
    return np.moveaxis((rgb / 255 - MEAN) / STD, 2, 0).astype(np.float32)


def half_pixel_off(rgb):
    height, width = rgb.shape[:2]
    return resized(
        cv2.warpAffine(rgb, np.array([[1, 0, width / SIZE[0] / 2], [0, 1, 0]]), (width, height), borderMode=1)
    )


PLANTED = [
    ("channel order", lambda rgb: resized(rgb[..., ::-1])),
    ("channel order", lambda rgb: resized(rgb[..., ::-1], Image.BICUBIC)),
    ("range", lambda rgb: resized(misread(rgb, gains=(219 / 255, 224 / 255, 224 / 255), black=16))),
    ("range", lambda rgb: resized(misread(rgb, gains=(255 / 219, 255 / 224, 255 / 224), black=-16 * 255 / 219))),
    ("colour matrix", lambda rgb: resized(misread(rgb, BT709))),
    ("shift", lambda rgb: np.roll(resized(rgb), (1, -3), (0, 1))),
    ("shift", lambda rgb: np.roll(resized(rgb), 1, 1)),
    ("shift", half_pixel_off),
    ("shift", lambda rgb: resized(rgb, size=(SIZE[0] + 2, SIZE[1]))[:, 1:-1]),
    ("flip", lambda rgb: resized(rgb[:, ::-1])),
    ("flip", lambda rgb: resized(rgb[::-1], Image.BICUBIC)),
    ("filter", lambda rgb: resized(rgb, Image.BICUBIC)),
    ("filter", lambda rgb: resized(rgb, Image.NEAREST)),
    ("filter", lambda rgb: cv2.resize(rgb, SIZE)),
    ("filter", lambda rgb: cv2.resize(rgb, SIZE, interpolation=cv2.INTER_AREA)),
]


@pytest.fixture(params=["surround/front.png", "road/comma_eon.png", "shapes", "noise"])
def photograph(request):
    random = np.random.default_rng(3)
    if request.param == "noise":
        return random.integers(0, 256, (270, 480, 3), np.uint8)
    if request.param != "shapes":
        return resized(Image.open(request.getfixturevalue("data") / request.param).convert("RGB"), size=(480, 270))
    picture = np.full((270, 480, 3), 120, np.uint8)
    for x, y, radius in random.integers((0, 0, 4), (480, 270, 40), (150, 3)).tolist():
        cv2.circle(picture, (x, y), radius, random.integers(20, 235, 3).tolist(), -1, cv2.LINE_AA)
    return picture


@pytest.mark.parametrize("finish", [as_bytes, normalised, np.asarray])
def test_each_planted_cause_is_named(photograph, finish):
    small = resized(photograph)
    # Shrunk noise has no patch of colour by which to tell one matrix from another.
    is_grey = np.ptp(resized(small, size=(16, 9)), axis=2).max() < 20
    planted = [(cause, plant) for cause, plant in PLANTED if not (is_grey and cause == "colour matrix")]
    named = [camwarp.compare(finish(small), finish(plant(photograph))).cause for _, plant in planted]
    assert named == [cause for cause, _ in planted]


def test_other_normalisations_are_named(photograph):
    rgb = resized(photograph)
    for theirs in rgb, rgb / 255, rgb / 127.5 - 1, (rgb / 255 - MEAN[::-1]) / STD[::-1], (rgb / 255 - MEAN) / 0.2:
        assert camwarp.compare(normalised(rgb), as_bytes(theirs)).causes == ("normalisation",)
    assert "ours times (255, 255, 255) plus (0, 0, 0)" in str(camwarp.compare(rgb / 255, rgb))


@pytest.mark.parametrize("scaled", [(220, 128), (248, 144), (256, 112), (192, 150)])
def test_another_size_before_the_crop_is_no_filter(photograph, scaled):
    left, top = (scaled[0] - SIZE[0]) // 2, (scaled[1] - SIZE[1]) // 2
    theirs = resized(photograph, size=scaled)[top : top + SIZE[1], left : left + SIZE[0]]
    for one, other, power in (resized(photograph), theirs, 1), (theirs, resized(photograph), -1):
        found = camwarp.compare(one, other)
        assert found.causes == ("shift",)
        zoom = [float(number) for number in re.findall(r"([\d.]+) times", found.explanation)]
        assert zoom == pytest.approx((np.array(scaled) / SIZE) ** power, abs=0.03)


def test_several_causes_are_listed(photograph):
    ours = normalised(resized(photograph))
    theirs = resized(photograph[:, ::-1, ::-1])[None] / 255
    assert camwarp.compare(ours, theirs).causes == ("layout", "flip", "channel order", "normalisation")
    assert "3 px to the right and -2 px lower" in camwarp.compare(ours, np.roll(ours, (-2, 3), (1, 2))).explanation


def test_shares_errors_and_what_has_no_cause():
    ours = np.random.default_rng(0).integers(0, 200, (3, 20, 50), np.uint8)
    theirs = ours.copy()
    assert camwarp.compare(ours, theirs[None]) == camwarp.Comparison(1, 0, ("none",), "They are the same.")
    theirs[0, 0, :30] += 9
    assert str(camwarp.compare(ours, theirs)).startswith("99.00% of values are equal, the worst error is 9. ")
    assert camwarp.compare((ours / 255).astype(np.float16), ours / 255).cause == "rounding"
    assert (
        camwarp.compare(ours, np.random.default_rng(1).permutation(ours.ravel()).reshape(ours.shape)).cause == "unknown"
    )
    assert camwarp.compare(ours, np.where(ours > 3, ours, np.nan)).cause == "unknown"
    assert camwarp.compare(ours[0], ours[0, ::-1]).cause == "flip"
    assert camwarp.compare(np.zeros((3, 9, 9)), np.ones((3, 9, 9))).equal_share == 0
    with pytest.raises(camwarp.InputError, match="not of one picture"):
        camwarp.compare(ours, ours[:, 1:])
