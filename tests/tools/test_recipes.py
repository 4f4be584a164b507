"""The commands of docs/recipes.md and docs/inputs.md, run as they are written."""

import re
import subprocess

import cv2
import numpy as np
import pytest

from tests.conftest import BIN, ROOT, camwarp
from tests.selfdrive.recordings.video.clips import LOSSLESS, copying_rig, encode, pictures
from tests.tools.recordings import load, newest


def run_page(name, folder):
    page = (ROOT / "docs" / name).read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=folder, env={"PATH": f"{BIN}:/usr/bin:/bin"}, check=True
    )
    return page


def test_the_ffmpeg_recipes_give_the_bytes_of_warp_for_bt709_video(tmp_path):
    encode(
        tmp_path / "drive.mp4", pictures(5), *LOSSLESS, "-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709"
    )
    for name, keys in ("rig.yaml", {}), ("rig709.yaml", {"color": {"matrix": "bt709"}}):
        (tmp_path / name).write_text(
            copying_rig(tmp_path, layout="nv12", **keys).read_text().replace('"cam"', '"road"')
        )
        camwarp("warp", "--config", name, "--input", "drive.mp4", "--out", f"{name}.out", cwd=tmp_path)
    run_page("inputs.md", tmp_path)
    piped, raw, direct, direct709 = (
        load(tmp_path / out, "img") for out in ("piped", "raw", "rig.yaml.out", "rig709.yaml.out")
    )
    assert np.mean(direct[0] != direct709[0]) > 0.5
    for made, expected in (piped, direct), (raw, direct709):
        np.testing.assert_array_equal(made[0], expected[0])
        assert newest(made[1], "capture_ns") == newest(expected[1], "capture_ns")


@pytest.mark.full
def test_the_recipes_run_as_written(tmp_path):
    (tmp_path / "selfdrive").symlink_to(ROOT / "selfdrive")
    names = re.findall(r"\(images/(\w+)\.jpg\)", run_page("recipes.md", tmp_path))
    assert len(names) == 5
    for name in names:
        shown, made = cv2.imread(str(ROOT / f"docs/images/{name}.jpg")), cv2.imread(str(tmp_path / f"{name}.png"))
        made = cv2.resize(made, shown.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert cv2.absdiff(shown, made).mean() < 4, f"docs/images/{name}.jpg is out of date"
