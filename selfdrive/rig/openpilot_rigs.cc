#include "selfdrive/rig/openpilot_rigs.h"

#include "common/error.h"

namespace camwarp {
namespace {

struct Sensor {
  Size size;
  double focal_px;
};

struct Device {
  Sensor road;
  Sensor cabin;                       // The driver camera, and the wide one where there is one.
  std::optional<Size> single_stream;  // Its size. modeld takes a PC's camera for a tici's, whatever that is.
};

constexpr std::array<Device, kOpenpilotDeviceNames.size()> kDevices = {{
    {{{1164, 874}, 910}, {{816, 612}, 650}},
    {{{1928, 1208}, 2648}, {{1928, 1208}, 567}},
    {{{1344, 760}, 1141.5}, {{1344, 760}, 425.25}},
    {{{1928, 1208}, 2648}, {{1928, 1208}, 567}, Size{1928, 1208}},
    {{{1928, 1208}, 2648}, {{1928, 1208}, 567}, Size{1280, 720}},
}};

std::string rig_name(const OpenpilotRig& rig, std::string_view era) {
  return fmt::format("openpilot-{}{}{}{}", kOpenpilotDeviceNames[static_cast<size_t>(rig.device)],
                     era.empty() ? "" : "-", era, rig.live ? "-live" : "");
}

// openpilot takes each lens, the fisheyes too, for a pinhole centred at size / 2.
std::string camera_text(const OpenpilotRig& rig, std::string_view name, const Sensor& sensor,
                        std::optional<Size> scaled = {}) {
  const std::optional<Size> stream = kDevices[static_cast<size_t>(rig.device)].single_stream;
  const Size whole = stream.value_or(sensor.size), size = scaled.value_or(whole);
  const auto [width, height] = whole;
  std::string text =
      fmt::format("  {}:\n    size: [{}, {}]\n    lens: {{model: pinhole, focal: {}, center: [{}, {}]{}}}\n", name,
                  size.width, size.height, sensor.focal_px, sensor.size.width / 2, sensor.size.height / 2,
                  size == whole ? ""
                                : fmt::format(", size: [{}, {}], scale: [{}, {}]", width, height,
                                              1.0 * size.width / width, 1.0 * size.height / height));
  if (name != "driver") text += "    pose: {openpilot_rpy: [0, 0, 0], position_m: [0, 0, 1.22]}\n";
  if (rig.era >= OpenpilotEra::k2026_02) text += "    chroma_siting: top_left\n";
  if (stream && name != "road") return text + "    source: road\n";
  if (rig.live) text += fmt::format("    visionipc: {}\n", name);
  return text;
}

std::string sampling_text(OpenpilotEra era) {
  if (era == OpenpilotEra::k0_9_5) return "    border: constant\n    border_value: [0, 0, 0]\n";
  return era >= OpenpilotEra::k2026_02 ? "    interpolation: nearest\n" : "";
}

std::string driving_output_text(OpenpilotEra era, std::string_view name, std::string_view camera,
                                std::string_view view) {
  const std::string_view tensor = era <= OpenpilotEra::k0_9_7    ? "    dtype: float32\n    history: [-1, 0]\n"
                                  : era < OpenpilotEra::k2026_09 ? "    history: [-4, 0]\n"
                                                                 : "";
  return fmt::format(
      "  {}:\n    camera: {}\n    size: [512, 256]\n    view: {{type: pinhole, {}}}\n{}    layout: yuv6\n{}", name,
      camera, view, sampling_text(era), tensor);
}

}  // namespace

std::optional<OpenpilotRig> OpenpilotRig::from_name(std::string_view name) {
  for (size_t device = 0; device < kOpenpilotDeviceNames.size(); ++device) {
    for (const bool from_camerad : {false, true}) {
      OpenpilotRig rig = {.device = static_cast<OpenpilotDevice>(device), .live = from_camerad};
      if (name == rig_name(rig, "")) return rig;
      for (size_t index = 0; index < kOpenpilotEraNames.size(); ++index) {
        rig.era = static_cast<OpenpilotEra>(index);
        if (name == rig_name(rig, kOpenpilotEraNames[index])) return rig;
      }
      for (const OpenpilotRelease& release : kOpenpilotReleases) {
        rig.era = release.era;
        if (name == rig_name(rig, release.number)) return rig;
      }
    }
  }
  return std::nullopt;
}

RigText OpenpilotRig::text() const {
  const Device& sensors = kDevices[static_cast<size_t>(device)];
  const bool has_wide = sensors.single_stream ? era < OpenpilotEra::k2026_07 : wide && device != OpenpilotDevice::kNeo;
  const bool has_driver = driver && !sensors.single_stream;
  const std::string name = rig_name(*this, kOpenpilotEraNames[static_cast<size_t>(era)]);

  std::string yaml = fmt::format(
      "# Printed by `camwarp check --print --config {}`.\n"
      "# Calibration replaces each pose while running.\n{}cameras:\n",
      name,
      device == OpenpilotDevice::kWebcam
          ? "# These are the lenses that modeld assumes. To aim the views, put in your webcam's.\n"
          : "");
  yaml += camera_text(*this, "road", sensors.road, road_size);
  if (has_wide) yaml += camera_text(*this, "wide", sensors.cabin, sensors.single_stream ? road_size : std::nullopt);
  if (has_driver) yaml += camera_text(*this, "driver", sensors.cabin);
  yaml += "outputs:\n";
  yaml += driving_output_text(era, "img", "road", "focal: 910, center: [256, 47.6]");
  if (big_img)
    yaml += driving_output_text(era, "big_img", has_wide ? "wide" : "road", "focal: 455, center: [256, 151.8]");
  if (has_driver) {
    yaml +=
        "  driver_img:\n    camera: driver\n    size: [1440, 960]\n"
        "    view: {type: pinhole, focal: 567, center: [720, 356], frame: camera}\n" +
        sampling_text(era) + (era >= OpenpilotEra::k2026_05 ? "    border: constant\n    border_value: 16\n" : "") +
        "    layout: y\n";
  }
  if (big_img) {
    yaml += fmt::format("sets:\n  driving: {{outputs: [img, big_img], tolerance_ms: 10{}}}\n",
                        era == OpenpilotEra::k2026_09 ? ", stack: new_img" : "");
  }
  return {name, yaml};
}

}  // namespace camwarp
