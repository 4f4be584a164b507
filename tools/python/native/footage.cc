// What camwarp.mount looks at: grey pictures, and the rays of their pixels.

#include <cmath>
#include <limits>
#include <memory>
#include <utility>
#include <variant>

#include "msgs/frames.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/play/open.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

class CameraRays {
 public:
  CameraRays(const Rig& rig, const std::string& name)
      : model_(rig.cameras[rig.camera_index(name)].model), projector_(lens_of(model_, name)) {}

  Vec3 rpy_deg() const { return model_.pose.rpy_deg(); }
  Vec3 position_m() const { return model_.pose.position_m; }

  // Flat unit vectors in body axes; NaN where the pixel shows nothing.
  nb::object of(const nb::ndarray<const double, nb::shape<-1, 2>, nb::device::cpu>& pixels) const {
    std::vector<double> rays(3 * pixels.shape(0), std::numeric_limits<double>::quiet_NaN());
    for (size_t row = 0; row < pixels.shape(0); ++row) {
      const Vec2 pixel = {pixels(row, 0), pixels(row, 1)};
      if (const std::optional<Vec3> optical = is_cropped(pixel) ? std::nullopt : projector_.unproject(pixel)) {
        const auto [right, down, forward] = *optical;
        std::ranges::copy(Vec3{forward, -right, -down}, &rays[3 * row]);
      }
    }
    return to_array(std::move(rays));
  }

 private:
  static const Lens& lens_of(const CameraModel& model, const std::string& name) {
    if (!model.lens) refuse("camera \"{}\" has no `lens`, without which its pixels have no directions", name);
    return *model.lens;
  }

  bool is_cropped(const Vec2& pixel) const {
    const auto [x, y] = pixel;
    const Rect crop = model_.crop.value_or(Rect{0, 0, model_.size});
    if (x < crop.x || y < crop.y || x > crop.x + crop.size.width - 1 || y > crop.y + crop.size.height - 1) return true;
    const std::optional<Circle>& circle = model_.crop_circle;
    return circle && std::hypot(x - circle->center_px[0], y - circle->center_px[1]) > circle->radius_px;
  }

  CameraModel model_;
  LensProjector projector_;
};

struct GreyPicture {
  std::string source;
  int64_t capture_ns = 0;
  std::vector<uint8_t> bytes;

  // Nothing if the frame is damaged, or not of the rig's size.
  static std::optional<GreyPicture> of(const Frame& frame, const Rig& rig, int source) {
    const RigSource& stream = rig.sources[source];
    if (frame.info.incomplete || frame.layout.size != stream.size) return std::nullopt;
    const DmaBufRead reading(frame.buffer.dma_buf_fd);
    const Frame grey = without_yuv(frame, rig.cameras[stream.cameras.front()].color, PixelFormat::kMono);
    if (!frame.intact()) return std::nullopt;
    return GreyPicture{stream.name, frame.info.capture_ns, {grey.buffer.bytes.begin(), grey.buffer.bytes.end()}};
  }

  // (source, capture time, flat bytes), or None.
  static nb::object as_tuple(std::optional<GreyPicture> picture) {
    if (!picture) return nb::none();
    return nb::make_tuple(picture->source, picture->capture_ns, to_array(std::move(picture->bytes)));
  }
};

class RecordedFootage {
 public:
  explicit RecordedFootage(RecordingOptions options) {
    const Unlocked unlocked;
    options.keep_first_rig = true;
    recording_ = open_recording(options);
  }

  Rig rig() const { return recording_->rig(); }

  std::vector<std::string> sources() const {
    std::vector<std::string> names;
    for (const int source : recording_->sources()) names.push_back(recording_->rig().sources[source].name);
    return names;
  }

  nb::object next() { return GreyPicture::as_tuple(next_picture()); }

 private:
  std::optional<GreyPicture> next_picture() {
    const Unlocked unlocked;
    while (const std::optional<RecordedItem> item = recording_->next()) {
      const auto* recorded = std::get_if<RecordedFrame>(&*item);
      if (recorded == nullptr) continue;
      if (auto picture = GreyPicture::of(recorded->frame, recording_->rig(), recorded->source)) return picture;
    }
    return std::nullopt;
  }

  std::unique_ptr<Recording> recording_;
};

// One source's newest frames. It never holds up their publisher.
class LiveFootage {
 public:
  LiveFootage(const nb::bytes& bus, const Rig& rig, const std::string& source)
      : rig_(rig), source_(rig.source_index(source)), subscriber_(Bus(to_string(bus)), source) {
    if (rig_.sources[source_].visionipc) {
      refuse("the frames of \"{}\" come by VisionIPC and are not on the bus; give its route instead", source);
    }
  }

  nb::object next(int timeout_ms) { return GreyPicture::as_tuple(next_picture(timeout_ms)); }
  bool ended() const { return subscriber_.ended(); }

 private:
  std::optional<GreyPicture> next_picture(int timeout_ms) {
    const Unlocked unlocked;
    const std::optional<Frame> frame = subscriber_.next(Timeout(timeout_ms));
    return frame ? GreyPicture::of(*frame, rig_, source_) : std::nullopt;
  }

  Rig rig_;
  int source_;
  FrameSubscriber subscriber_;
};

}  // namespace

void bind_footage(nb::module_& module) {
  nb::class_<CameraRays>(module, "CameraRays")
      .def(nb::init<const Rig&, const std::string&>())
      .def("rpy_deg", &CameraRays::rpy_deg)
      .def("position_m", &CameraRays::position_m)
      .def("of", &CameraRays::of);
  nb::class_<RecordedFootage>(module, "RecordedFootage")
      .def(nb::init<RecordingOptions>())
      .def("rig", &RecordedFootage::rig)
      .def("sources", &RecordedFootage::sources)
      .def("next", &RecordedFootage::next);
  nb::class_<LiveFootage>(module, "LiveFootage")
      .def(nb::init<const nb::bytes&, const Rig&, const std::string&>())
      .def("next", &LiveFootage::next)
      .def("ended", &LiveFootage::ended);
}

}  // namespace camwarp::python
