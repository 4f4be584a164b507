import cv2
import numpy as np
import pytest

import camwarp
from tests.tools.recordings import noise

RIG = camwarp.Rig.from_text("""
cameras:
  front: {size: [64, 48], lens: {model: pinhole, focal: 60}}
  rear: {size: [64, 48], lens: {model: pinhole, focal: 60}, pose: {rpy_deg: [0, 0, 180]}}
outputs:
  img: {camera: front, size: [40, 16], view: {type: pinhole, focal: 30}, layout: rgb_chw, dtype: float32}
  round:
    cameras: [front, rear]
    size: [64, 32]
    view: {type: equirect}
    interpolation: nearest
    layout: y
""")


def test_maps_masks_and_points_are_those_of_a_pinhole_twice_as_long():
    camera, x, y = RIG.map("img")
    np.testing.assert_array_equal(x, np.broadcast_to((np.arange(40) - 19.5) * 2 + 31.5, (16, 40)))
    np.testing.assert_array_equal(y[:, 0], (np.arange(16) - 7.5) * 2 + 23.5)
    assert not camera.any()
    np.testing.assert_array_equal(RIG.valid_mask("img"), (x > 0) & (x < 63))
    cameras, pixels = RIG.to_camera("img", [[[19.5, 7.5], [20.5, 0]]])
    assert cameras.tolist() == [[0, 0]]
    np.testing.assert_allclose(pixels, [[[31.5, 23.5], [33.5, 8.5]]])

    backwards = {"front": camwarp.Pose.from_degrees((0, 0, 180))}
    assert (RIG.map("img", backwards).camera == -1).all() and np.isnan(RIG.map("img", backwards).x).all()
    assert RIG.to_camera("img", (3, 4), backwards)[0] == -1


def test_a_box_that_touches_the_edge_is_clipped():
    output = "{camera: road, size: [64, 64], view: {type: resize, fit: letterbox}}"
    rig = camwarp.Rig.from_text(f"cameras: {{road: {{size: [128, 72]}}}}\noutputs: {{img: {output}}}")
    # The image spans x from -0.5 to 63.5, and y from 13.5 to 49.5.
    cameras, pixels = rig.to_camera("img", [[-1, 13], [64, 50], [32, 55]])
    assert cameras.tolist() == [0, 0, -1]
    np.testing.assert_allclose(pixels[:2], [[-0.5, -0.5], [127.5, 71.5]], atol=0.01)


def test_frames_by_poses_are_the_pipelines_tensors():
    rig = camwarp.Rig.from_text(RIG.text.partition("  round:")[0])
    frames, poses = noise(3), [None, camwarp.Pose((0.1, 0, -0.05))]
    made, pipeline = camwarp.warp_frames(rig, "img", frames, poses), camwarp.Pipeline(rig)
    assert (made.shape, made.dtype) == ((3, 2, 3, 16, 40), np.float32)
    for frame, tensors in zip(frames, made, strict=True):
        np.testing.assert_array_equal(tensors[0], pipeline.process({"front": frame})["img"])
        np.testing.assert_array_equal(tensors[1], pipeline.process({"front": frame}, {"front": poses[1]})["img"])


def test_labels_land_where_the_picture_does():
    front, rear = noise(2)
    picture = camwarp.Pipeline(RIG).process({"front": front, "rear": rear})["round"]
    labels = {"front": front[None, :48] + np.uint32(1000), "rear": rear[None, :48] + np.uint32(2000)}
    (made,) = camwarp.warp_labels(RIG, "round", labels, fill=2**32 - 1)
    camera = RIG.map("round").camera
    assert set(camera.flat) == {-1, 0, 1}
    np.testing.assert_array_equal(made, np.where(camera < 0, 2**32 - 1, picture + 1000 * (camera.astype(int) + 1)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_images_by_matrices_agree_with_opencv(dtype):
    images = noise(6).reshape(2, 72, 64, 3).astype(dtype)[:, ::2]
    matrices = np.array([[[1, 0, -3.25], [0, 1, 2.5], [0, 0, 1]], [[0, 1.5, 0], [-0.75, 0, 30], [0, 0, 1]]])
    made = camwarp.warp_images(images, matrices, (50, 20), border="constant", fill=9)
    assert made.shape == (2, 2, 20, 50, 3)
    options = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderValue": (9, 9, 9)}
    wanted = [[cv2.warpPerspective(image, matrix, (50, 20), **options) for matrix in matrices] for image in images]
    np.testing.assert_allclose(made.astype(float), wanted, atol=1 if dtype == np.uint8 else 0.001)


def test_untile():
    image = np.arange(5 * 6, dtype=np.uint32).reshape(5, 6)
    np.testing.assert_array_equal(
        camwarp.untile(image, (3, 2)), [image[:2, :3], image[:2, 3:], image[2:4, :3], image[2:4, 3:]]
    )
    np.testing.assert_array_equal(camwarp.untile(image, (3, 2), 1, bottom_up=True), [image[3:, :3]])


def test_bad_arguments_name_what_was_expected():
    images, same = np.zeros((1, 48, 64), np.uint8), [np.eye(3)]
    for call, words in [
        (lambda: camwarp.warp_images(images.astype(float), same, (4, 4)), "integers or float32.*got float64"),
        (lambda: camwarp.warp_images(images[0], same, (4, 4)), r"\(N, H, W\)"),
        (lambda: camwarp.warp_images(images, np.eye(3), (4, 4)), r"\(T, 3, 3\)"),
        (lambda: camwarp.warp_images(images, same, (4, 10**6)), "height.*16384"),
        (lambda: camwarp.warp_images(images, same, (4, 4), "cubic"), "choose from bilinear"),
        (lambda: camwarp.warp_images(images, same, (4, 4), fill=256), "uint8 cannot hold"),
        (lambda: camwarp.warp_images(images.astype(np.uint32), same, (4, 4)), "use `nearest`"),
        (lambda: camwarp.warp_labels(RIG, "round", {"front": images}), "front, rear"),
        (lambda: camwarp.warp_labels(RIG, "img", {"front": images[:, :24]}), r"\(1, 48, 64\)"),
        (lambda: camwarp.warp_frames(RIG, "img", images), r"\(N, 72, 64\)"),
        (lambda: camwarp.warp_frames(RIG, "round", images), "several cameras"),
        (lambda: camwarp.untile(images[0], (32, 24), 5), "from 0 to 4"),
        (lambda: RIG.map("nope"), "it has img, round"),
    ]:
        with pytest.raises((camwarp.InputError, TypeError), match=words):
            call()
