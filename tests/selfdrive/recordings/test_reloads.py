"""A log of release 0.1 in which the rig was reloaded. It is never made again: it stands for the logs that users have.

Its `floor` is a ground view and its `round` a cylinder with history, neither with a `border`. A calibration comes, and
then a reload widens `floor` from 16 to 20 pixels.
"""

from pathlib import Path

import numpy as np
import pytest

from tests.conftest import camwarp
from tests.tools.recordings import info, load, newest, start_saving

LOG = Path(__file__).parent / "fixtures/release-0.1-reload"


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    out = tmp_path_factory.mktemp("seen")
    camwarp("warp", LOG, "--tensors", "--out", out)
    return out


def test_it_still_verifies_with_the_borders_that_it_was_made_with(seen):
    summary = info(LOG)
    assert (summary["problems"], summary["calibrations"][0]["count"]) == ([], 1)
    assert summary["outputs"][0]["form"] == "12x16 uint8, then 12x20 uint8"
    assert "verified 24 tensors" in camwarp("warp", LOG, "--verify").stdout
    assert load(seen, "floor")[0].min() >= 60  # A constant border would be 16.


def test_warp_follows_the_rig_and_splits_files_where_shapes_change(tmp_path, seen):
    assert camwarp("warp", LOG, "--out", tmp_path).stderr == ""
    assert sorted(file.stem for file in tmp_path.glob("*.npy")) == ["floor", "floor.1", "round"]
    for name, width in (("floor", 16), ("floor.1", 20)):
        tensors, metadata = load(tmp_path, name)
        assert tensors.shape[1:] == (12, width)
        np.testing.assert_array_equal(tensors, load(seen, name)[0])
        assert newest(metadata, "frame_id") == newest(load(seen, name)[1], "frame_id")
    np.testing.assert_array_equal(load(tmp_path, "round")[0][:, -1], load(seen, "round")[0][:, -1])

    camwarp("warp", LOG, "--frames", 10, "--out", tmp_path)
    assert len(load(tmp_path, "floor")[0]) + len(load(tmp_path, "floor.1")[0]) == 10
    camwarp("warp", LOG, "--frames", 2, "--out", tmp_path)
    assert sorted(file.name for file in tmp_path.glob("floor*")) == ["floor.jsonl", "floor.npy"]


def test_its_printed_rig_means_the_same_and_holds_throughout(tmp_path, seen):
    (tmp_path / "rig.yaml").write_text(camwarp("info", LOG, "--rig").stdout)
    camwarp("warp", LOG, "--config", tmp_path / "rig.yaml", "--out", tmp_path / "out")
    tensors, before_reload = load(tmp_path / "out", "floor")[0], load(seen, "floor")[0]
    assert len(tensors) == 12
    np.testing.assert_array_equal(tensors[: len(before_reload)], before_reload)


def test_its_tensors_are_replayed_through_the_reload(tmp_path, spawn, bus, seen):
    [listener] = start_saving(spawn, bus, tmp_path, ["floor"])
    camwarp("replay", LOG, "--tensors", "--bus", bus, "--lossless")
    assert listener.wait(30) == 0
    for name in ("floor", "floor.1"):
        np.testing.assert_array_equal(load(tmp_path, name)[0], load(seen, name)[0])


def test_an_output_that_no_rig_of_the_log_has_is_refused(tmp_path):
    assert "it has floor, round" in camwarp("warp", LOG, "--output", "flor", "--out", tmp_path, status=2).stderr
