#include "selfdrive/rig/calibration_file.h"

#include <gmock/gmock.h>

#include "common/error.h"

namespace camwarp {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr std::string_view kRosYaml = R"(image_width: 640
image_height: 480
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [500.5, 0, 321.25, 0, 502.5, 238.75, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.125, 0.001, -0.002, 1.5e-03]
)";

constexpr std::string_view kRos1Echo = R"(header: 
  seq: 7
  frame_id: "front"
height: 480
width: 640
distortion_model: "plumb_bob"
D: [-0.25, 0.125, 0.001, -0.002, 0.0015]
K: [500.5, 0.0, 321.25, 0.0, 502.5, 238.75, 0.0, 0.0, 1.0]
P: [490.0, 0.0, 320.0, 0.0, 0.0, 490.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0]
binning_x: 0
binning_y: 0
roi: 
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: False
---
header: 
  seq: 8
)";

constexpr std::string_view kRos2Echo =
    "header:\n  frame_id: front\nheight: 480\nwidth: 640\ndistortion_model: plumb_bob\n"
    "d:\n- -0.25\n- 0.125\n- 0.001\n- -0.002\n- 0.0015\n"
    "k:\n- 500.5\n- 0.0\n- 321.25\n- 0.0\n- 502.5\n- 238.75\n- 0.0\n- 0.0\n- 1.0\n---\n";

constexpr std::string_view kRosJson = R"({"width": 640, "height": 480, "distortion_model": "plumb_bob",
	"K": [500.5, 0, 321.25, 0, 502.5, 238.75, 0, 0, 1], "D": [-0.25, 0.125, 0.001, -0.002, 0.0015]}
)";

constexpr std::string_view kOpenCvXml = R"(<?xml version="1.0"?>
<opencv_storage><image_width>640</image_width><image_height>480</image_height>
<cameraMatrix type_id="opencv-matrix"><rows>3</rows><cols>3</cols><dt>d</dt>
  <data>500.5 0. 321.25 0. 502.5
    238.75 0. 0. 1.</data></cameraMatrix>
<distCoeffs type_id="opencv-matrix"><rows>5</rows><cols>1</cols><dt>d</dt>
  <data>-0.25 0.125 1e-3 -2e-3 1.5e-3</data></distCoeffs></opencv_storage>
)";

constexpr std::string_view kKalibr = R"(cam0:
  camera_model: pinhole
  distortion_coeffs: [-0.25, 0.125, 0.001, -0.002, 0.0015]
  distortion_model: radtan
  intrinsics: [500.5, 502.5, 321.25, 238.75]
  resolution: [640, 480]
cam1:
  camera_model: ds
  distortion_coeffs: []
  distortion_model: none
  intrinsics: [-0.2, 0.6, 350, 351, 320, 240]
  resolution: [640, 480]
cam2:
  camera_model: omni
  distortion_coeffs: [0.1, 0.2, 0.003, 0.004]
  distortion_model: radtan
  intrinsics: [1.5, 350, 351, 320, 240]
  resolution: [640, 480]
cam3:
  camera_model: pinhole
  distortion_coeffs: [0.9]
  distortion_model: fov
  intrinsics: [350, 351, 320, 240]
  resolution: [640, 480]
)";

constexpr std::string_view kKittiRaw = R"(calib_time: 09-Jan-2012 13:57:47
corner_dist: 9.950000e-02
S_02: 6.400000e+02 4.800000e+02
K_02: 5.005000e+02 0.000000e+00 3.212500e+02 0.000000e+00 5.025000e+02 2.387500e+02 0 0 1.000000e+00
D_02: -2.500000e-01 1.250000e-01 1.000000e-03 -2.000000e-03 1.500000e-03
S_rect_02: 6.200000e+02 3.700000e+02
P_rect_02: 4.9e+02 0 3.1e+02 4.4e+01 0 4.9e+02 1.7e+02 2.1e-01 0 0 1 2.7e-03
)";

constexpr std::string_view kNuScenes = R"([
{"token": "aa", "translation": [0, 0, 2], "rotation": [1, 0, 0, 0], "camera_intrinsic": []},
{"token": "bb", "translation": [1.5, 0.25, 1.75], "rotation": [0.5, -0.5, 0.5, -0.5],
 "camera_intrinsic": [[1250, 0, 810], [0, 1250, 490], [0, 0, 1]]},
{"token": "cc", "translation": [1, 0.5, 1.5], "rotation": [0.70710678, -0.70710678, 0, 0],
 "camera_intrinsic": [[1260, 0, 820], [0, 1260, 480], [0, 0, 1]]}]
)";

constexpr std::string_view kHugin = R"(# hugin project file
p f2 w3000 h1500 v360 n"TIFF_m c:LZW"
i w800 h600 f0 v90 r0 p0 y0 a0.01 b-0.02 c0.03 d4 e-2 n"a b7 c.jpg"
i w800 h600 f0 v=0 r3 p10 y40 a=0 b=0 c=0 d=0 e=0 S10,790,20,580 n"b.jpg"
)";

struct Sample {
  std::string_view name;
  std::string_view text;
  std::optional<std::string> camera;
};

// Each holds the same camera.
const std::vector<Sample> kSameCamera = {{"ros.yaml", kRosYaml},          {"echo1.txt", kRos1Echo},
                                         {"echo2.txt", kRos2Echo},        {"ros.json", kRosJson},
                                         {"opencv.xml", kOpenCvXml},      {"kalibr.yaml", kKalibr, "cam0"},
                                         {"kitti.txt", kKittiRaw, "K_02"}};
const Lens kLens = {LensModel::kRadtan, {500.5, 502.5}, {321.25, 238.75}, 0, {-0.25, 0.125, 0.001, -0.002, 0.0015}};

std::vector<Sample> all_samples() {
  std::vector<Sample> samples = kSameCamera;
  samples.push_back({"nuscenes.json", kNuScenes, "cc"});
  samples.push_back({"project.pto", kHugin, "1"});
  return samples;
}

CalibratedCamera read(std::string_view text, std::optional<std::string> camera = {}) {
  return read_calibration("file", text, {.camera = std::move(camera)});
}

std::string refusal(std::string_view text, const CalibrationChoice& choice = {}) {
  try {
    read_calibration("file", text, choice);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (size_t at = 0; (at = result.find(from, at)) != std::string::npos; at += to.size()) {
    result.replace(at, from.size(), to);
  }
  return result;
}

bool same(const CalibratedCamera& a, const CalibratedCamera& b) {
  return a.lens == b.lens && a.size == b.size && a.pose == b.pose && a.crop == b.crop;
}

TEST(CalibrationFile, EveryFormatGivesTheSameCamera) {
  for (const Sample& sample : kSameCamera) {
    EXPECT_TRUE(same(read(sample.text, sample.camera), {kLens, Size{640, 480}})) << sample.name;
  }
}

TEST(CalibrationFile, LineEndsByteOrderMarksAndBlankLinesChangeNothing) {
  for (const Sample& sample : all_samples()) {
    const std::string text(sample.text);
    for (const std::string& saved : {replaced(text, "\n", "\r\n"), replaced(text, "\n", "\r"), "\xEF\xBB\xBF" + text,
                                     replaced(text, "\n", " \n\n")}) {
      EXPECT_EQ(refusal(saved, {.camera = sample.camera}), "") << sample.name;
      EXPECT_TRUE(same(read(saved, sample.camera), read(text, sample.camera))) << sample.name;
    }
  }
}

TEST(CalibrationFile, Utf16IsReadOrNamed) {
  for (const Sample& sample : all_samples()) {
    std::string utf16 = "\xFF\xFE";
    for (const char letter : sample.text) utf16 += {letter, '\0'};
    if (sample.text == kKittiRaw || sample.text == kHugin) {
      EXPECT_THAT(refusal(utf16), HasSubstr("UTF-16"));
    } else {
      EXPECT_TRUE(same(read(utf16, sample.camera), read(sample.text, sample.camera))) << sample.name;
    }
  }
}

TEST(CalibrationFile, ACutAtAnyByteGivesTheSameCameraOrARefusalByName) {
  for (const Sample& sample : all_samples()) {
    const CalibratedCamera whole = read(sample.text, sample.camera);
    for (size_t length = 0; length < sample.text.size(); ++length) {
      const std::string_view cut = sample.text.substr(0, length);
      const std::string error = refusal(cut, {.camera = sample.camera});
      ASSERT_TRUE(error.empty() ? same(read(cut, sample.camera), whole) : error.starts_with("file")) << cut << error;
    }
  }
}

TEST(CalibrationFile, EmptyUncalibratedAndNanFilesAreRefused) {
  EXPECT_THAT(refusal(" \n"), HasSubstr("file is empty"));
  EXPECT_THAT(refusal(std::string(300, '\0')), HasSubstr("file is empty"));
  EXPECT_THAT(refusal("K: [0, 0, 0, 0, 0, 0, 0, 0, 0]\nD: []"), HasSubstr("never calibrated"));
  EXPECT_THAT(refusal("K: [500, 0, 0, 0, 500, 0, 320, 240, 1]\nD: []"), HasSubstr("transposed"));
  for (const std::string_view word : {"nan", ".NaN", "-inf"}) {
    EXPECT_THAT(refusal(replaced(kRosYaml, "0.125", word)), HasSubstr("file:12: distortion_coefficients.data"));
    EXPECT_THAT(refusal(replaced(kOpenCvXml, "500.5", word)), HasSubstr("finite"));
    EXPECT_THAT(refusal(replaced(kKittiRaw, "1.250000e-01", word), {.camera = "K_02"}), HasSubstr("finite"));
    EXPECT_THAT(refusal(replaced(kHugin, "0.03", word), {.camera = "1"}), HasSubstr("finite"));
  }
}

TEST(CalibrationFile, CameraModelFisheyeIsAFisheyeAndKeepsItsSkew) {
  const Lens lens = read("camera_model: fisheye\nK: [300, 1.5, 320, 0, 301, 240, 0, 0, 1]\nD: [1, 2, 3, 4]").lens;
  EXPECT_EQ(lens, (Lens{LensModel::kFisheye, {300, 301}, {320, 240}, 1.5, {1, 2, 3, 4}}));
  EXPECT_THAT(refusal(kRosYaml, {.model = LensModel::kFisheye}), HasSubstr("says that the lens is radtan"));
}

TEST(CalibrationFile, TheSizeIsFoundWhereverToolsPutIt) {
  const std::string lens = "cameraMatrix: [500, 0, 320, 0, 500, 240, 0, 0, 1], dist_coeffs: [0.1, 0, 0, 0, 0]";
  EXPECT_EQ(read("{cameraResolution: [640, 480], " + lens + "}").size, (Size{640, 480}));
  const std::string pair = "image_size: [640, 480]\nleft: {" + lens + "}\nright: {resolution: [64, 48], " + lens + "}";
  EXPECT_EQ(read(pair, "left").size, (Size{640, 480}));
  EXPECT_EQ(read(pair, "right").size, (Size{64, 48}));
}

TEST(CalibrationFile, ARosMessagesRegionAndBinningApply) {
  const CalibratedCamera camera = read(
      std::string(kRosYaml) + "binning_x: 2\nbinning_y: 2\nroi: {x_offset: 20, y_offset: 40, width: 600, height: 400}");
  EXPECT_EQ(camera.size, (Size{300, 200}));
  EXPECT_EQ(camera.lens.focal_px, (Vec2{250.25, 251.25}));
  EXPECT_EQ(camera.lens.center_px, (Vec2{150.375, 99.125}));
}

TEST(CalibrationFile, KalibrsOtherModels) {
  EXPECT_EQ(read(kKalibr, "cam1").lens, (Lens{LensModel::kDoubleSphere, {350, 351}, {320, 240}, 0, {-0.2, 0.6}}));
  EXPECT_EQ(read(kKalibr, "2").lens,
            (Lens{LensModel::kOmni, {350, 351}, {320, 240}, 0, {1.5, 0.1, 0.2, 0.003, 0.004}}));
  EXPECT_EQ(read(replaced(replaced(kKalibr, "ds\n", "eucm\n"), "-0.2,", "0.5,"), "1").lens,
            (Lens{LensModel::kEucm, {350, 351}, {320, 240}, 0, {0.5, 0.6}}));
  EXPECT_THAT(refusal(kKalibr, {.camera = "cam3"}), HasSubstr("\"fov\" is not supported"));
  EXPECT_THAT(refusal(kKalibr), HasSubstr("choose with `camera:` beside `file:`, one of cam0, cam1, cam2, cam3"));
}

TEST(CalibrationFile, KittiRectifiedAndUnrectifiedAreNeverConfused) {
  const Lens rectified = {.focal_px = {490, 490}, .center_px = {310, 170}};
  EXPECT_TRUE(same(read(kKittiRaw, "P_rect_02"), {rectified, Size{620, 370}}));
  EXPECT_THAT(refusal(kKittiRaw, {.camera = "02"}), HasSubstr("K_02, P_rect_02"));
  EXPECT_TRUE(same(read("P0: 1 0 2 0 0 1 3 0 0 0 1 0\nP2: 490 0 310 44 0 490 170 0.2 0 0 1 0\n", "P2"), {rectified}));
}

TEST(CalibrationFile, NuScenesBringsItsPose) {
  const CalibratedCamera front = read(kNuScenes, "bb"), left = read(kNuScenes, "cc");
  EXPECT_EQ(front.lens, (Lens{.focal_px = {1250, 1250}, .center_px = {810, 490}}));
  EXPECT_EQ(front.pose, (Pose{kIdentity, {1.5, 0.25, 1.75}}));
  EXPECT_THAT(left.pose.value_or(Pose{}).rpy_deg(), Pointwise(DoubleNear(1e-6), Vec3{0, 0, 90}));
}

TEST(CalibrationFile, HuginFollowsLinksAndTurnsItsAnglesIntoOurs) {
  const CalibratedCamera camera = read(kHugin, "1");
  EXPECT_EQ(camera.lens.model, LensModel::kPtguiRectilinear);
  EXPECT_NEAR(camera.lens.focal_px[0], 400, 1e-9);
  EXPECT_NEAR(camera.lens.unit_radius, 0.75, 1e-9);
  EXPECT_EQ(camera.lens.center_px, (Vec2{403.5, 297.5}));
  EXPECT_EQ(camera.lens.coefficients, (std::array<double, 14>{0.01, -0.02, 0.03}));
  EXPECT_EQ(camera.crop, (Rect{10, 20, {780, 560}}));
  EXPECT_THAT(camera.pose.value_or(Pose{}).rpy_deg(), Pointwise(DoubleNear(1e-9), Vec3{3, -10, -40}));
  EXPECT_THAT(refusal(replaced(kHugin, "S10", "C10"), {.camera = "1"}), HasSubstr("`C` crop"));
}

}  // namespace
}  // namespace camwarp
