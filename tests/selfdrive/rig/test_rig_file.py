"""Rig files as people write them: spellings that mean the same, mistakes, and limits."""

import re
import resource

import cv2
import numpy as np
import pytest

from tests.conftest import ROOT, camwarp
from tests.transforms.workbench import RIGS, check, flat_planes, maps, nv12, one_camera, rotation, warp

RIG = """\
cameras:
  road:
    size: [640, 480]
    lens: {model: pinhole, focal: 500}
    pose: {rpy_deg: [0, 2, 0], position_m: [0, 0, 1.2]}
outputs:
  img:
    camera: road
    size: [64, 32]
    view: {type: pinhole, focal: 100}
    layout: yuv6
"""


def checked(folder, text, status=0):
    (folder / "rig.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return check(folder, folder / "rig.yaml", status)


@pytest.mark.parametrize("rig", sorted(RIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_rigs_load_without_a_warning(tmp_path, rig):
    assert check(tmp_path, rig).stderr == ""


@pytest.mark.parametrize(
    ("old", "doubtful", "warning", "fine"),
    [
        ("focal: 500", "focal: 4.2", "not millimetres", "focal: 100"),
        ("focal: 500", "focal: 500, center: [0.5, 0.5]", "not fractions", "focal: 500, center: [345, 210]"),
        (
            "focal: 500",
            "focal: 500, center: [640, 480]",
            "about 1281x961",
            "focal: 500, center: [0, 0], size: [640, 480]",
        ),
        (
            "pinhole, focal: 500",
            "radtan, focal: 260, coefficients: [-1.27416, -0.38104, 0, 0, 0, -1.07793, -0.68757, 0]",
            "pole or turns back at 39.0 degrees",
            "radtan, focal: 600, coefficients: [-1.27416, -0.38104, 0, 0, 0, -1.07793, -0.68757, 0]",
        ),
        (
            "layout: yuv6",
            "dtype: float32\n    normalize: {divisor: 255, mean: 120, std: 60}",
            "nearly flat",
            "dtype: float32\n    normalize: {mean: 120, std: 60}",
        ),
        ("500", "500, size: [1280, 720], scale: auto", "far from square", "500, size: [1280, 960], scale: auto"),
        (
            "layout: yuv6",
            "dtype: float32\n    normalize: {mean: 0.5}",
            "divisor: 255",
            "dtype: float32\n    normalize: {mean: 0.5, divisor: 1}",
        ),
    ],
)
def test_numbers_that_seem_to_be_in_another_unit_get_a_warning(tmp_path, old, doubtful, warning, fine):
    assert warning in checked(tmp_path, RIG.replace(old, doubtful)).stderr
    assert checked(tmp_path, RIG.replace(old, fine)).stderr == ""


def test_the_rig_reference_starts_with_a_rig_that_loads(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/rig.md").read_text(), re.S)[1]
    assert checked(tmp_path, example).stderr == ""


def test_check_explains_shapes_coverage_and_memory(tmp_path):
    report = checked(tmp_path, RIG + "    history: [-2, 0]\n    dtype: float32\n").stdout
    assert "output img: 12x16x32 float32" in report and "road 100.0%" in report and "of a budget of 2048" in report
    half = checked(
        tmp_path, RIG.replace("{type: pinhole, focal: 100}", "{type: matrix, camera_from_output: [1,0,-32,0,1,0]}")
    )
    assert "road 50.0%" in half.stdout


SPELLINGS = {
    "crlf": RIG.replace("\n", "\r\n"),
    "cr": "# A rig\r" + RIG.replace("\n", "\r"),
    "bom": "\ufeff" + RIG,
    "utf16": RIG.encode("utf-16"),
    "no last line break": RIG.rstrip(),
    "comments and blank lines": "# Größe\n\n" + RIG.replace("\n", "  # why\n\n"),
    "document marks": f"---\n{RIG}...\n",
    "capital values": RIG.replace("pinhole", "Pinhole").replace("yuv6", "YUV6"),
    "numbers": RIG.replace("500", "5e2").replace("640", "640.0").replace("100", "'+100'"),
    "block lists": RIG.replace("[640, 480]", "\n      - 640\n      - 480"),
    "empty sections": RIG + "sets:\nsettings:\n#  threads: 2\n",
    "defaults": RIG.replace("500", "[500, 500], center: [319.5, 239.5]") + "    dtype: uint8\n    border: replicate\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same_rig(tmp_path, spelling):
    assert checked(tmp_path, SPELLINGS[spelling]).stdout == checked(tmp_path, RIG).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("layout", "layuot", 'rig.yaml:11: outputs.img: unknown key "layuot"; did you mean "layout"?'),
        ("focal: 500", "fx: 500", 'unknown key "fx". The keys here are'),
        ("position_m", "position", 'did you mean "position_m"?'),
        ("cameras", "Cameras", 'did you mean "cameras"?'),
        ("yuv6", "rgb", "expected one of yuv6, nv12"),
        ("camera: road", "camera: raod", 'no camera "raod"; it has road'),
        ("  img:", "  ../img:", "a name is"),
        ("    layout", "\tlayout", "spaces, not tabs"),
        ("yuv6", "yuv6\n    layout: y", 'rig.yaml:12: the key "layout" is given twice'),
        ("yuv6", "yuv6\n---\nsets: {}", "more than one YAML document"),
        ("[64, 32]", "[63, 32]", "even"),
        ("[64, 32]", "64x32", "expected [width, height]"),
        ("[64, 32]", "[64, 32", "not valid YAML"),
        ("focal: 500", "focal: .nan", "rig.yaml:4: cameras.road.lens.focal: expected a finite number"),
        ("focal: 500", "focal: 500px", "expected a finite number"),
        ("focal: 500", "focal: 500,5", 'unknown key "5"'),
        ("focal: 500", "focal: 0", "above 0"),
        ("1.2]", "1,2]", "expected 3 numbers, not 4"),
        ("model: pinhole", "model: fisheye", "takes 4 coefficients"),
        ("focal: 500", "focal: 500, max_angle_deg: 190", "half the field of view"),
        ("    lens: {model: pinhole, focal: 500}\n", "", 'needs a `lens` on the camera "road"'),
        ("rpy_deg: [0, 2, 0]", "rpy_deg: [0, 2, 0], openpilot_rpy: [0, 0, 0]", "only one of"),
        ("rpy_deg: [0, 2, 0]", "quaternion_xyzw: [0, 0, 1, 1]", "has length 1"),
        ("[0, 2, 0]", "[0, 2, 180]", "shows nothing"),
        ("type: pinhole, focal: 100", "type: resize, offset: [64, 0]", "shows nothing"),
        ("type: pinhole, focal: 100", "type: matrix, camera_from_output: [1, 2, 0, 2, 4, 0]", "singular"),
        ("size: [640, 480]", "region: [1, 0, 640, 480]", "even"),
        ("yuv6", "yuv6\n    history: [0, -4]", "earlier frames first"),
        ("yuv6", "yuv6\n    normalize: {divisor: 255}", "uint8 is not normalised"),
        ("yuv6", "yuv6\n    dtype: int8\n    normalize: {divisor: 255}", "quantize"),
        ("yuv6", "yuv6\n    border_value: [0, 128, 256]", "from 0 to 255"),
        ("yuv6", "yuv6\n    blend: feather", "only one camera"),
        ("yuv6", "yuv6\nsets: {a: {outputs: [img]}, b: {outputs: [img]}}", 'already in the set "a"'),
        ("yuv6", "yuv6\nsets: {a: {outputs: [img], stack: img}}", 'already called "img"'),
        ("camera: road", "camera:\u00a0road", "non-breaking spaces"),
        pytest.param(RIG, f"```yaml\n{RIG}```\n", "remove the ``` lines", id="fenced"),
        pytest.param(RIG, "", "is empty", id="empty"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_cause(tmp_path, old, new, message):
    error = checked(tmp_path, RIG.replace(old, new), status=2).stderr
    assert message in error and "rig.yaml" in error


def test_an_output_in_a_set_has_no_tolerance_of_its_own(tmp_path):
    text = (RIGS / "surround.yaml").read_text() + "    tolerance_ms: 5\n"
    checked(tmp_path, text)
    assert "move the key there" in checked(tmp_path, text + "sets: {all: {outputs: [ground]}}\n", status=2).stderr


def many(cameras=1, outputs=1, camera_size=(64, 64), **output):
    output = {"camera": "c0", "size": [8, 8], "view": {"type": "resize"}, **output}
    return {
        "cameras": {f"c{i}": {"size": camera_size} for i in range(cameras)},
        "outputs": {f"o{i}": output for i in range(outputs)},
    }


def tight_limits():
    """Room for the program's libraries, and for none of what these rigs ask."""
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))
PAST_LIMITS = {
    "camera side": (many(camera_size=(33000, 2)), "1 to 16384"),
    "output side": (many(size=[16386, 2]), "1 to 16384"),
    "cameras": (many(cameras=33), "1 to 32 cameras, not 33"),
    "outputs": (many(outputs=65), "1 to 64 outputs, not 65"),
    "history": (many(history=[-257, 0]), "from -256 to 0"),
    "budget": (many(size=[16384, 16384]), "settings.memory_budget_mb"),
    "budget, by taps": (many(1, 64, (16384, 16384), size=[1024, 1024], interpolation="area"), "memory_budget_mb"),
    "budget, by history": (many(size=[2048, 2048], dtype="float32", history=[-256, 0]), "memory_budget_mb"),
    "file length": (RIG + "#" * (1 << 20), "limit of 1048576 bytes"),
    "nesting": ("cameras: " + "[" * 100_000, "nested more than"),
    "aliases": (LAUGHS, "unknown key"),
    "chained aliases": ("- &a0 [1]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(40_000)), "nested more than"),
    "endless calibration": (RIG.replace("model: pinhole, focal: 500", "file: /dev/zero"), "longer than the limit"),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_a_rig_past_a_limit_is_refused_in_little_time_and_memory(tmp_path, limit):
    rig, message = PAST_LIMITS[limit]
    (tmp_path / "rig.yaml").write_text(rig if isinstance(rig, str) else str(rig).replace("(", "[").replace(")", "]"))
    assert message in camwarp("check", "--config", tmp_path / "rig.yaml", status=2, preexec_fn=tight_limits).stderr


@pytest.mark.parametrize("text", ["K: [" + "1," * 7_000_000 + "1]", "K:\n" + "- 1\n" * 100_000], ids=["flow", "block"])
def test_a_calibration_of_very_many_numbers_is_refused_in_little_memory(tmp_path, text):
    (tmp_path / "lens.yaml").write_text(text)
    (tmp_path / "rig.yaml").write_text(RIG.replace("model: pinhole, focal: 500", "file: lens.yaml"))
    assert "the limit" in camwarp("check", "--config", tmp_path / "rig.yaml", status=2, preexec_fn=tight_limits).stderr


@pytest.mark.parametrize("view", ["ground, metres_per_pixel: 0.5", "cylinder, focal: 20", "equirect"])
def test_wide_views_show_black_outside_the_image(tmp_path, view):
    (tmp_path / "rig.yaml").write_text(RIG.replace("pinhole, focal: 100", view).replace("yuv6", "y"))
    luma = warp(tmp_path, tmp_path / "rig.yaml", ["cpu"], road=nv12(*flat_planes(640, 480, (200, 128, 128))))["img"][0]
    seen = maps(tmp_path, tmp_path / "rig.yaml")["img"].valid > 0
    assert np.median(luma[seen]) == 200 and (luma[~seen] == 16).mean() > 0.99


def test_a_quaternion_and_a_matrix_give_the_pose_of_their_angles(tmp_path):
    turn = rotation(3, 10, -20)
    vector = cv2.Rodrigues(turn)[0].ravel()
    angle = np.linalg.norm(vector)
    xyzw = np.append(vector / angle * np.sin(angle / 2), np.cos(angle / 2)).tolist()
    matrix = np.vstack([np.column_stack([turn, [1, 2, 3]]), [0, 0, 0, 1]]).tolist()
    for pose in f"quaternion_xyzw: {xyzw}, position_m: [1, 2, 3]", f"matrix: {matrix}":
        report = checked(tmp_path, RIG.replace("rpy_deg: [0, 2, 0], position_m: [0, 0, 1.2]", pose)).stdout
        assert "rpy_deg [3.000, 10.000, -20.000], position_m [1, 2, 3]" in report


def test_a_rig_at_the_limits_runs(tmp_path):
    assert "output o63" in check(tmp_path, many(cameras=32, outputs=64)).stdout
    y, u, v = flat_planes(16384, 2, (0, 128, 128))
    y[:] = np.arange(16384) % 251
    rig = one_camera({"size": [16384, 2]}, {"out": {"size": [16384, 2], "view": {"type": "resize"}}})
    assert np.array_equal(warp(tmp_path, rig, cam=nv12(y, u, v))["out"][0], y)
