#include "selfdrive/rig/calibration_file.h"

#include <gmock/gmock.h>

#include <cmath>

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

constexpr std::string_view kRosIni = R"(# oST version 5.0 parameters
[image]
width
640
height
480
[narrow_stereo]
camera matrix
500.5 0 321.25
0 502.5 238.75
0 0 1
distortion
-0.25 0.125 0.001 -0.002 0.0015
rectification
1 0 0
0 1 0
0 0 1
)";

constexpr std::string_view kEuroc = R"(sensor_type: camera
resolution: [640, 480]
camera_model: pinhole
intrinsics: [500.5, 502.5, 321.25, 238.75] #fu, fv, cu, cv
distortion_model: radial-tangential
distortion_coefficients: [-0.25, 0.125, 0.001, -0.002, 0.0015]
)";

constexpr std::string_view kAutoware = R"(%YAML:1.0
---
ImageSize: [640, 480]
CameraMat: !!opencv-matrix {rows: 3, cols: 3, dt: d, data: [500.5, 0, 321.25, 0, 502.5, 238.75, 0, 0, 1]}
DistCoeff: !!opencv-matrix {rows: 1, cols: 5, dt: d, data: [-0.25, 0.125, 0.001, -0.002, 0.0015]}
)";

constexpr std::string_view kMatlab = R"({"ImageSize": [480, 640], "RadialDistortion": [-0.25, 0.125, 0.0015],
"TangentialDistortion": [0.001, -0.002], "IntrinsicMatrix": [[500.5, 0, 0], [0, 502.5, 0], [322.25, 239.75, 1]]}
)";

constexpr std::string_view kColmap = R"(# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]
1 SIMPLE_RADIAL 640 480 500 320 240 -0.125
7 FULL_OPENCV 640 480 500.5 502.5 321.75 239.25 -0.25 0.125 0.001 -0.002 0.0015 0 0 0
8 RADIAL_FISHEYE 640 480 300 320 240 0.5 0.25
9 FOV 640 480 500 500 320 240 0.9
)";

constexpr std::string_view kBasalt = R"({"value0": {"intrinsics": [
{"camera_type": "pinhole-radtan8", "intrinsics": {"fx": 500.5, "fy": 502.5, "cx": 321.25, "cy": 238.75, "k1": -0.25,
 "k2": 0.125, "p1": 0.001, "p2": -0.002, "k3": 0.0015, "k4": 0, "k5": 0, "k6": 0, "rpmax": 2}},
{"camera_type": "ds", "intrinsics": {"fx": 350, "fy": 351, "cx": 32, "cy": 24, "xi": -0.2, "alpha": 0.6}},
{"camera_type": "ucm", "intrinsics": {"fx": 350, "fy": 351, "cx": 32, "cy": 24, "alpha": 0.6}}],
"resolution": [[640, 480], [64, 48], [64, 48]]}}
)";

constexpr std::string_view kDepthAi = R"({"cameraData": [
[2, {"cameraType": 1, "width": 64, "height": 48, "intrinsicMatrix": [[30, 0, 32], [0, 31, 24], [0, 0, 1]],
     "distortionCoeff": [1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}],
[1, {"cameraType": 0, "width": 640, "height": 480, "intrinsicMatrix": [[500.5, 0, 321.25], [0, 502.5, 238.75], [0, 0, 1]],
     "distortionCoeff": [-0.25, 0.125, 0.001, -0.002, 0.0015, 0, 0, 0, 0, 0, 0, 0, 0, 0]}]]}
)";

constexpr std::string_view kOrbSlam = R"(%YAML:1.0
Camera.type: "PinHole"
Camera.width: 640
Camera.height: 480
Camera1.fx: 500.5
Camera1.fy: 502.5
Camera1.cx: 321.25
Camera1.cy: 238.75
Camera1.k1: -0.25
Camera1.k2: 0.125
Camera1.p1: 0.001
Camera1.p2: -0.002
Camera1.k3: 0.0015
Viewer.PointSize:2
)";

constexpr std::string_view kVins = R"(%YAML:1.0
model_type: PINHOLE_FULL
image_width: 640
image_height: 480
distortion_parameters: {k1: -0.25, k2: 0.125, k3: 0.0015, k4: 0, k5: 0, k6: 0, p1: 0.001, p2: -0.002}
projection_parameters: {fx: 500.5, fy: 502.5, cx: 321.25, cy: 238.75}
)";

struct Sample {
  std::string_view name;
  std::string_view text;
  std::optional<std::string> camera;
};

// Each holds the same camera.
const std::vector<Sample> kSameCamera = {{"ros.yaml", kRosYaml},           {"echo1.txt", kRos1Echo},
                                         {"echo2.txt", kRos2Echo},         {"ros.json", kRosJson},
                                         {"opencv.xml", kOpenCvXml},       {"kalibr.yaml", kKalibr, "cam0"},
                                         {"kitti.txt", kKittiRaw, "K_02"}, {"ost.txt", kRosIni},
                                         {"sensor.yaml", kEuroc},          {"autoware.yaml", kAutoware},
                                         {"matlab.json", kMatlab},         {"cameras.txt", kColmap, "7"},
                                         {"basalt.json", kBasalt, "0"},    {"depthai.json", kDepthAi, "left"},
                                         {"orb.yaml", kOrbSlam},           {"vins.yaml", kVins}};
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
    if (sample.name.ends_with(".pto") || sample.text == kKittiRaw || sample.text == kRosIni || sample.text == kColmap) {
      EXPECT_THAT(refusal(utf16), HasSubstr("UTF-16")) << sample.name;
    } else {
      EXPECT_TRUE(same(read(utf16, sample.camera), read(sample.text, sample.camera))) << sample.name;
    }
  }
}

TEST(CalibrationFile, ACutAtAnyByteGivesTheSameCameraOrARefusalByName) {
  for (const Sample& sample : all_samples()) {
    if (sample.text == kOrbSlam) continue;  // Its terms are optional, so nothing tells that some are gone.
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
  EXPECT_THAT(refusal("K: [500, 0, 320, 0, 500, 240, 320, 240, 1]\nD: []"), HasSubstr("this is neither"));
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

TEST(CalibrationFile, KittiTurnsARawCameraByItsRectification) {
  // A ray along the raw camera's axis lies to the right in the rectified image.
  const std::string text = std::string(kKittiRaw) + "R_rect_02: 0.8 0 0.6 0 1 0 -0.6 0 0.8\n";
  EXPECT_THAT(read(text, "K_02").pose.value_or(Pose{}).rpy_deg(), Pointwise(DoubleNear(0.01), Vec3{0, 0, -36.87}));
  EXPECT_FALSE(read(text, "P_rect_02").pose);
  EXPECT_FALSE(read_calibration("file", text, {.camera = "K_02", .first_edition = true}).pose);
}

TEST(CalibrationFile, TheOtherLensesOfSlamToolsAndDepthAi) {
  const auto vins = [](std::string_view type, std::string_view numbers) {
    return read(fmt::format("model_type: {}\nprojection_parameters: {}\n", type, numbers)).lens;
  };
  const Lens fisheye = {LensModel::kFisheye, {30, 31}, {32, 24}, 0, {1, 2, 3, 4}};
  EXPECT_EQ(vins("KANNALA_BRANDT", "{k2: 1, k3: 2, k4: 3, k5: 4, mu: 30, mv: 31, u0: 32, v0: 24}"), fisheye);
  EXPECT_EQ(vins("MEI",
                 "{gamma1: 30, gamma2: 31, u0: 32, v0: 24}\nmirror_parameters: {xi: 5}\n"
                 "distortion_parameters: {k1: 1, k2: 2, p1: 3, p2: 4}"),
            (Lens{LensModel::kOmni, {30, 31}, {32, 24}, 0, {5, 1, 2, 3, 4}}));
  EXPECT_EQ(read("{Camera.type: KannalaBrandt8, Camera.fx: 30, Camera.fy: 31, Camera.cx: 32, Camera.cy: 24, "
                 "Camera.k1: 1, Camera.k2: 2, Camera.k3: 3, Camera.k4: 4}")
                .lens,
            fisheye);
  EXPECT_EQ(read(kDepthAi, "CAM_C").lens, fisheye);
  EXPECT_TRUE(
      same(read(kBasalt, "1"), {{LensModel::kDoubleSphere, {350, 351}, {32, 24}, 0, {-0.2, 0.6}}, Size{64, 48}}));
  EXPECT_EQ(read(kBasalt, "cam2").lens, (Lens{LensModel::kEucm, {350, 351}, {32, 24}, 0, {0.6, 1}}));
  EXPECT_EQ(read(kColmap, "1").lens, (Lens{LensModel::kRadtan, {500, 500}, {319.5, 239.5}, 0, {-0.125}}));
  EXPECT_EQ(read(kColmap, "8").lens, (Lens{LensModel::kFisheye, {300, 300}, {319.5, 239.5}, 0, {0.5, 0.25}}));
  EXPECT_THAT(refusal(kColmap, {.camera = "9"}), HasSubstr("\"FOV\" is not supported"));
}

TEST(CalibrationFile, WoodScapeBringsItsPolynomialAndPose) {
  const CalibratedCamera camera =
      read(R"({"extrinsic": {"quaternion": [0.5, -0.5, 0.5, -0.5], "translation": [3, 0, 1]},
      "intrinsic": {"aspect_ratio": 1.5, "cx_offset": 2, "cy_offset": -4, "height": 480.0, "width": 640.0,
                    "k1": 200, "k2": -50, "k3": 25, "k4": -100, "model": "radial_poly"}})");
  EXPECT_TRUE(same(camera, {{LensModel::kWoodscape, {200, 300}, {321.5, 235.5}, 0, {-0.25, 0.125, -0.5}},
                            Size{640, 480},
                            Pose{kIdentity, {3, 0, 1}}}));
  // Half a radian down: 200 / 2 - 50 / 4 + 25 / 8 - 100 / 16 pixels, times the aspect ratio.
  EXPECT_THAT(LensProjector(camera.lens).project({0, std::sin(0.5), std::cos(0.5)}).value_or(Vec2{}),
              Pointwise(DoubleNear(1e-9), Vec2{321.5, 235.5 + 1.5 * 84.375}));
}

TEST(CalibrationFile, AStatedDistortionIsAppliedOrRefused) {
  const std::string t4 = replaced(kNuScenes, "\"bb\",", R"("bb", "camera_distortion": [-0.25, 0.125, 0, 0, 0],)");
  EXPECT_EQ(read(t4, "bb").lens, (Lens{LensModel::kRadtan, {1250, 1250}, {810, 490}, 0, {-0.25, 0.125}}));
  EXPECT_TRUE(read_calibration("file", t4, {.camera = "bb", .first_edition = true}).lens.is_ideal());
  EXPECT_THAT(refusal(replaced(t4, "camera_distortion", "lens_distortion"), {.camera = "bb"}),
              HasSubstr("lens_distortion: states a distortion"));
  const std::string matrix = "K: [500, 0, 320, 0, 500, 240, 0, 0, 1]\n";
  for (const std::string terms :
       {"k1: -0.2", "kc1: -0.2", "radial: [-0.2, 0]", "radial_distortion: [-0.2, 0]", "D: []\nkc: [1, 0, 0, 0, 0]"}) {
    EXPECT_THAT(refusal(matrix + terms, {.model = LensModel::kPinhole}), HasSubstr("states a distortion"));
  }
  EXPECT_EQ(read(matrix + "xi: 0.5\nD: [1, 2, 3, 4]").lens.coefficients, (std::array<double, 14>{0.5, 1, 2, 3, 4}));
  EXPECT_THAT(refusal(replaced(kOrbSlam, "PinHole", "Rectified")), HasSubstr("k1: is a distortion term"));
  EXPECT_THAT(refusal(replaced(kKalibr, "coeffs: []", "coeffs: [1]"), {.camera = "1"}), HasSubstr("a distortion"));
  EXPECT_THAT(refusal(matrix + "distortion_model: equidistant\nD: [1, 2, 3, 4, 5]"), HasSubstr("takes 4"));
}

TEST(CalibrationFile, AFisheyeIsKnownByAnyUsualKey) {
  const std::string terms = "DIM: [640, 480]\nK: [500, 0, 320, 0, 500, 240, 0, 0, 1]\nD: [0.5, 0.25, 0, 0, 0]\n";
  for (const std::string key : {"model: fisheye", "fisheye: true", "distortion_type: equidistant"}) {
    EXPECT_TRUE(
        same(read(terms + key), {{LensModel::kFisheye, {500, 500}, {320, 240}, 0, {0.5, 0.25}}, Size{640, 480}}));
    EXPECT_EQ(read_calibration("file", terms + key, {.first_edition = true}).lens.model, LensModel::kRadtan);
  }
  EXPECT_EQ(read(terms + "model: C920").lens.model, LensModel::kRadtan);
}

TEST(CalibrationFile, AMatrixByColumnsKeepsItsCentreUnlessItIsMatlabs) {
  EXPECT_EQ(read("K: [500, 0, 0, 2, 501, 0, 320, 240, 1]\nD: []").lens,
            (Lens{LensModel::kPinhole, {500, 501}, {320, 240}, 2}));
}

TEST(CalibrationFile, AMatrixFoundOnBinnedFramesIsNotBinnedAgain) {
  const std::string text = replaced(replaced(kRosYaml, "640", "1280"), "480", "960") + "binning_x: 2\nbinning_y: 2\n";
  EXPECT_TRUE(same(read(text), {kLens, Size{640, 480}}));
  EXPECT_THAT(read(text).doubt, HasSubstr("found on binned frames"));
  EXPECT_EQ(read_calibration("file", text, {.first_edition = true}).lens.focal_px[0], 250.25);
}

TEST(CalibrationFile, AnUnknownFormatIsCalledThatWithTheLinesToType) {
  for (const std::string_view text :
       {"#polynomial\n5 -3.1e+02 0 1.2e-03\n\n#center\n240.1 320.7\n", "fx,fy,cx,cy\n500,500,320,240\n", "[1, 2, 3]",
        "[camera]\nfx = 500\n", "{\"fl_x\": 500}", "intrinsics: {fx: 500}", "<camera><f>500</f></camera>",
        "\x80\x04\x95 }\x94(\x8c\x03mtx"}) {
    EXPECT_THAT(refusal(text), testing::AllOf(HasSubstr("unknown format"), HasSubstr("lens: {model: radtan"))) << text;
  }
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
