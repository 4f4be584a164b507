// The element camwarpsink, and the plugin that holds it.

#include <gst/base/gstbasesink.h>

#include <atomic>
#include <exception>
#include <tuple>

#include "selfdrive/bridges/gstreamer/sink_stream.h"
#include "selfdrive/bridges/gstreamer/slot_pool.h"

GST_DEBUG_CATEGORY_STATIC(sink_category);
#define GST_CAT_DEFAULT sink_category

namespace camwarp {
namespace {

constexpr Timeout kWaitSlice{50};
// How long a recording that is not lossless waits for a daemon that is there, at its start and end.
constexpr Timeout kCourtesy{1000};
constexpr int kMostSlots = 48;

constexpr auto kLongWait = std::chrono::seconds(5);

enum Property : guint { kCamera = 1, kBus, kSlots, kLossless };

struct SinkState {
  SinkSettings properties;  // Under the object's lock.
  SinkSettings settings;    // As they were at the start.
  std::optional<SinkStream> stream;
  std::atomic<bool> is_live = false;
  std::atomic<bool> is_unlocked = false;
  uint64_t frames = 0;
  uint64_t copies = 0;
};

struct CamwarpSink {
  GstBaseSink parent;
  SinkState* state;
};

struct CamwarpSinkClass {
  GstBaseSinkClass parent;
};

G_DEFINE_TYPE(CamwarpSink, camwarp_sink, GST_TYPE_BASE_SINK)

GstBaseSinkClass& base() { return *GST_BASE_SINK_CLASS(camwarp_sink_parent_class); }
SinkState& state_of(void* sink) { return *static_cast<CamwarpSink*>(sink)->state; }

// An exception must not unwind through GStreamer's C. It becomes the pipeline's error.
template <typename Body>
GstFlowReturn guarded(GstBaseSink* sink, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    GST_ELEMENT_ERROR(sink, RESOURCE, WRITE, ("%s", error.what()), (nullptr));
    return GST_FLOW_ERROR;
  }
}

// Waits on the bus, but gives way to a flush, a pause or a stop.
GstFlowReturn wait_for(GstBaseSink* sink, bool (FramePublisher::*is_ready)(Timeout)) {
  SinkState& state = state_of(sink);
  for (int64_t slices = 1; !(state.stream->publisher().*is_ready)(kWaitSlice); ++slices) {
    if (slices == kLongWait / kWaitSlice) {
      GST_ELEMENT_WARNING(sink, RESOURCE, BUSY,
                          ("Still waiting for camera \"%s\" to be read. `camwarp status` shows whether a daemon has "
                           "that camera, at this size.",
                           state.settings.camera.c_str()),
                          (nullptr));
    }
    const GstFlowReturn flow = state.is_unlocked ? gst_base_sink_wait_preroll(sink) : GST_FLOW_OK;
    if (flow != GST_FLOW_OK) return flow;
  }
  return GST_FLOW_OK;
}

bool upstream_is_live(GstBaseSink* sink) {
  gboolean is_live = FALSE;
  GstQuery* query = gst_query_new_latency();
  if (gst_pad_peer_query(GST_BASE_SINK_PAD(sink), query) != FALSE) {
    gst_query_parse_latency(query, &is_live, nullptr, nullptr);
  } else {
    is_live = TRUE;  // Only a source that has a latency can fail to know it, as v4l2src does with no frame rate.
  }
  gst_query_unref(query);
  return is_live != FALSE;
}

// On the pipeline's clock, which is CLOCK_MONOTONIC unless the application chose another.
int64_t capture_ns(GstBaseSink* sink, const GstBuffer* buffer) {
  const GstClockTime running =
      sink->segment.format == GST_FORMAT_TIME
          ? gst_segment_to_running_time(&sink->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer))
          : GST_CLOCK_TIME_NONE;
  if (GST_CLOCK_TIME_IS_VALID(running))
    return static_cast<int64_t>(gst_element_get_base_time(&sink->element) + running);
  const GstClockTime now = gst_element_get_current_clock_time(&sink->element);
  return GST_CLOCK_TIME_IS_VALID(now) ? static_cast<int64_t>(now) : 0;
}

gboolean start(GstBaseSink* sink) {
  SinkState& state = state_of(sink);
  GST_OBJECT_LOCK(sink);
  state.settings = state.properties;
  GST_OBJECT_UNLOCK(sink);
  state.frames = state.copies = 0;
  if (!state.settings.camera.empty()) return TRUE;
  GST_ELEMENT_ERROR(sink, RESOURCE, SETTINGS, ("Name the rig's camera, as in `camwarpsink camera=road`."), (nullptr));
  return FALSE;
}

gboolean stop(GstBaseSink* sink) {
  SinkState& state = state_of(sink);
  state.stream.reset();
  GST_INFO_OBJECT(sink, "published %" G_GUINT64_FORMAT " frames, and copied %" G_GUINT64_FORMAT, state.frames,
                  state.copies);
  return TRUE;
}

gboolean set_caps(GstBaseSink* sink, GstCaps* caps) {
  SinkState& state = state_of(sink);
  const auto open = [&] {
    while (state.stream && state.settings.lossless && !state.stream->publisher().wait_until_read(kWaitSlice)) {
      if (GST_PAD_IS_FLUSHING(GST_BASE_SINK_PAD(sink)) || state.is_unlocked) break;
    }
    state.is_live = upstream_is_live(sink);
    state.stream.emplace(state.settings, caps, state.is_live);
    if (!state.is_live && Bus(state.settings.bus).has_daemon()) {
      std::ignore = state.stream->publisher().wait_for_daemon(kCourtesy);
    }
    return GST_FLOW_OK;
  };
  return static_cast<gboolean>(guarded(sink, open) == GST_FLOW_OK);
}

gboolean propose_allocation(GstBaseSink* sink, GstQuery* query) {
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
  const std::optional<SinkStream>& stream = state_of(sink).stream;
  GstCaps* caps = nullptr;
  gboolean needs_pool = FALSE;
  gst_query_parse_allocation(query, &caps, &needs_pool);
  GstVideoInfo video;
  if (needs_pool == FALSE || !stream || !stream->slots() || caps == nullptr ||
      gst_video_info_from_caps(&video, caps) == FALSE) {
    return TRUE;
  }
  GstBufferPool* pool = new_slot_pool(stream->slots());
  GstStructure* config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, caps, static_cast<guint>(video.size), 0, 0);
  if (gst_buffer_pool_set_config(pool, config) != FALSE) {
    gst_query_add_allocation_pool(query, pool, static_cast<guint>(video.size), 0, 0);
  }
  gst_object_unref(pool);
  return TRUE;
}

// A recording plays at its own pace. A live frame is late already, and a lossless one waits for its readers instead.
void get_times(GstBaseSink* sink, GstBuffer* buffer, GstClockTime* start, GstClockTime* end) {
  const SinkState& state = state_of(sink);
  if (!state.is_live && !state.settings.lossless) base().get_times(sink, buffer, start, end);
}

GstFlowReturn render(GstBaseSink* sink, GstBuffer* buffer) {
  SinkState& state = state_of(sink);
  if (!state.stream) return GST_FLOW_NOT_NEGOTIATED;
  // Such as a repeat from videorate: an old picture with a new time.
  if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_GAP)) return GST_FLOW_OK;
  return guarded(sink, [&] {
    const GstFlowReturn flow = state.settings.lossless ? wait_for(sink, &FramePublisher::wait_for_room) : GST_FLOW_OK;
    if (flow != GST_FLOW_OK) return flow;
    // Sources put a frame's number in its offset, and parsers its place in bytes.
    const bool is_numbered = GST_BUFFER_OFFSET_IS_VALID(buffer) && buffer->offset_end == buffer->offset + 1;
    const FrameInfo info{.frame_id = is_numbered ? buffer->offset : state.frames,
                         .capture_ns = capture_ns(sink, buffer),
                         .incomplete = GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED)};
    state.copies += state.stream->publish(buffer, info) ? 1 : 0;
    ++state.frames;
    return GST_FLOW_OK;
  });
}

// The end of a recording ends its consumers' loops. A camera may be back, so its end is not announced.
GstFlowReturn wait_event(GstBaseSink* sink, GstEvent* event) {
  SinkState& state = state_of(sink);
  const GstFlowReturn flow = base().wait_event(sink, event);
  if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS || !state.stream) return flow;
  return guarded(sink, [&] {
    if (state.settings.lossless) return wait_for(sink, &FramePublisher::finish);
    if (!state.is_live) std::ignore = state.stream->publisher().finish(kCourtesy);
    return GST_FLOW_OK;
  });
}

template <bool is_unlocked>
gboolean set_unlocked(GstBaseSink* sink) {
  state_of(sink).is_unlocked = is_unlocked;
  return TRUE;
}

void set_property(GObject* sink, guint property, const GValue* value, GParamSpec* /*spec*/) {
  SinkSettings& settings = state_of(sink).properties;
  const auto text = [&] { return g_value_get_string(value) == nullptr ? "" : g_value_get_string(value); };
  GST_OBJECT_LOCK(sink);
  if (property == kCamera) settings.camera = text();
  if (property == kBus) settings.bus = text();
  if (property == kSlots) settings.slots = g_value_get_int(value);
  if (property == kLossless) settings.lossless = g_value_get_boolean(value) != FALSE;
  GST_OBJECT_UNLOCK(sink);
}

void get_property(GObject* sink, guint property, GValue* value, GParamSpec* /*spec*/) {
  const SinkSettings& settings = state_of(sink).properties;
  GST_OBJECT_LOCK(sink);
  if (property == kCamera) g_value_set_string(value, settings.camera.c_str());
  if (property == kBus) g_value_set_string(value, settings.bus.c_str());
  if (property == kSlots) g_value_set_int(value, settings.slots);
  if (property == kLossless) g_value_set_boolean(value, static_cast<gboolean>(settings.lossless));
  GST_OBJECT_UNLOCK(sink);
}

void finalize(GObject* sink) {
  delete &state_of(sink);
  G_OBJECT_CLASS(camwarp_sink_parent_class)->finalize(sink);
}

void add_properties(GObjectClass* type) {
  type->set_property = set_property;
  type->get_property = get_property;
  const auto flags = static_cast<GParamFlags>(int{G_PARAM_READWRITE} | GST_PARAM_MUTABLE_READY);
  g_object_class_install_property(
      type, kCamera,
      g_param_spec_string("camera", "Camera", "The rig's camera, or the source of its tiles", "", flags));
  g_object_class_install_property(type, kBus, g_param_spec_string("bus", "Bus", kBusHelp, "", flags));
  g_object_class_install_property(
      type, kSlots,
      g_param_spec_int("slots", "Slots", "A frame stays readable for this many periods, less one", 2, kMostSlots,
                       SinkSettings().slots, flags));
  g_object_class_install_property(
      type, kLossless,
      g_param_spec_boolean("lossless", "Lossless", "For files: wait for the daemon, so that it takes every frame",
                           FALSE, flags));
}

void camwarp_sink_class_init(CamwarpSinkClass* type) {
  G_OBJECT_CLASS(type)->finalize = finalize;
  add_properties(G_OBJECT_CLASS(type));

  GstElementClass* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, "camwarp sink", "Sink/Video", "Publishes frames on a camwarp bus",
                                        "camwarp");
  const std::string sides = "[1, " + std::to_string(kMaxSidePx) + "]";
  GstCaps* caps = gst_caps_from_string(("video/x-raw, format=(string)" + sink_formats() + ", width=" + sides +
                                        ", height=" + sides + ", framerate=" GST_VIDEO_FPS_RANGE)
                                           .c_str());
  gst_element_class_add_pad_template(element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);

  GstBaseSinkClass& sink = *GST_BASE_SINK_CLASS(type);
  sink.start = start;
  sink.stop = stop;
  sink.set_caps = set_caps;
  sink.propose_allocation = propose_allocation;
  sink.get_times = get_times;
  sink.render = render;
  sink.wait_event = wait_event;
  sink.unlock = set_unlocked<true>;
  sink.unlock_stop = set_unlocked<false>;
}

void camwarp_sink_init(CamwarpSink* sink) {
  sink->state = new SinkState();
  gst_base_sink_set_last_sample_enabled(&sink->parent, FALSE);  // It would keep one of a camera's few buffers.
}

gboolean register_plugin(GstPlugin* plugin) {
  GST_DEBUG_CATEGORY_INIT(sink_category, "camwarpsink", 0, "camwarp sink");
  return gst_element_register(plugin, "camwarpsink", GST_RANK_NONE, camwarp_sink_get_type());
}

}  // namespace
}  // namespace camwarp

#define PACKAGE "camwarp"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, camwarp, "Frames for the camwarp daemon",
                  camwarp::register_plugin, CAMWARP_VERSION, GST_LICENSE_UNKNOWN, PACKAGE, PACKAGE)
