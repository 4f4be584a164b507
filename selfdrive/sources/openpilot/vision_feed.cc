#include "selfdrive/sources/openpilot/vision_feed.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "selfdrive/pipeline/time_math.h"
#include "selfdrive/sources/openpilot/msgq.h"
#include "selfdrive/sources/openpilot/vision_buffers.h"

namespace camwarp::openpilot {
namespace {

// The queue is polled: often while a frame is expected, seldom before that, and slowly while nothing comes.
constexpr int64_t kEagerPollNs = 500'000;
constexpr int64_t kIdlePollNs = 10 * kNsPerMs;
constexpr int64_t kSilenceNs = 200 * kNsPerMs;
constexpr int64_t kHandshakeRetryNs = 40 * kNsPerMs;

struct Notice {
  uint64_t server_id;
  uint64_t index;
  uint32_t frame_id;
  int64_t start_of_frame_ns;
  int64_t end_of_frame_ns;
  uint8_t unused_valid;  // camerad leaves it 0.
};
static_assert(offsetof(Notice, start_of_frame_ns) == 24 && sizeof(Notice) == 48);

// What the frames of one run of the server hold on to.
struct Connection {
  VisionBuffers server;
  std::shared_ptr<MsgqReader> notices;
  uint64_t stream_id = random_id();
  std::vector<uint64_t> trailers;  // By buffer, as its latest frame had it.
};

// The protocol has no lock, and the id behind a buffer changes only once it has been filled again. But buffers are
// used in rotation, so one is safe until nearly all the others have been announced.
bool is_unspoilt(const FrameBuffer& frame) {
  const auto& connection = *static_cast<const Connection*>(frame.owner.get());
  const std::vector<VisionBuffers::Buffer>& buffers = connection.server.buffers;
  // Hardware may begin a frame before the last has been announced.
  const size_t in_the_making = buffers.size() > 3 ? 2 : 1;
  if (connection.notices->count() - frame.sequence >= buffers.size() - in_the_making) return false;
  const auto buffer = std::ranges::find(buffers, frame.id, &VisionBuffers::Buffer::id);
  return buffer->trailer() == connection.trailers[buffer - buffers.begin()];
}

class VisionFeed : public FrameFeed {
 public:
  explicit VisionFeed(const VisionIpcSource& source)
      : source_(source),
        notices_(std::make_shared<MsgqReader>(
            std::vector{fmt::format("visionipc_{}_{}", source.server, static_cast<int>(source.stream))})) {}

  int64_t due_ns() const override {
    const int64_t quiet_ns = polled_ns_ - noticed_ns_;
    const bool is_expected = quiet_ns + kIdlePollNs > period_ns_ * 9 / 10 && quiet_ns < kSilenceNs;
    // On a common grid, so that one wake-up serves every camera.
    const int64_t step_ns = is_expected || request_ ? kEagerPollNs : kIdlePollNs;
    return (polled_ns_ / step_ns + 1) * step_ns;
  }

  std::optional<Frame> next(int64_t now_ns) override {
    // The pipeline has seen the new stream by now, and has let go of the old buffers.
    if (connection_ && last_stream_id_ == connection_->stream_id) previous_.reset();
    if (now_ns - noticed_ns_ > kSilenceNs) notices_->look_for_queues();
    read_notice(now_ns);
    polled_ns_ = now_ns;
    try {
      if (request_) take_answer();
      if (!notice_ || request_) return std::nullopt;
      if (connection_ && notice_->server_id == connection_->server.server_id) return take_frame();
      if (now_ns - requested_ns_ < kHandshakeRetryNs) return std::nullopt;
      requested_ns_ = now_ns;
      request_.emplace(source_);
    } catch (const std::exception& error) {
      request_.reset();
      notice_.reset();
      ++counts_.bad_ring;
      counts_.last_error = error.what();
    }
    return std::nullopt;
  }

  bool has_publisher() const override { return polled_ns_ - noticed_ns_ < kNsPerSecond; }
  const StreamCounts& counts() const override { return counts_; }

 private:
  void read_notice(int64_t now_ns) {
    const uint64_t count = notices_->count();
    if (const std::string_view problem = notices_->problem(); !problem.empty()) {
      counts_.last_error = problem;
      counts_.malformed += count != count_ || counts_.malformed == 0 ? 1 : 0;
    }
    if (count == count_) return;
    if (const uint64_t fresh = count - std::exchange(count_, count); fresh < MsgqReader::kOverrun) {
      counts_.skipped += fresh - 1 + (notice_ ? 1 : 0);
    }
    notice_.reset();
    std::array<uint8_t, sizeof(Notice)> bytes{};
    const std::optional<size_t> length = notices_->read_newest(bytes);
    if (!length) return;
    if (*length != sizeof(Notice)) {
      ++counts_.malformed;
      counts_.last_error = fmt::format("unknown VisionIPC layout: notices of {} bytes, not 48", *length);
      return;
    }
    notice_ = std::bit_cast<Notice>(bytes);
    // Its own times may be a log's. All that is sure is that it came after the poll before this one.
    notice_publish_ns_ = polled_ns_;
    const int64_t interval_ns = now_ns - std::exchange(noticed_ns_, now_ns);
    period_ns_ = interval_ns < kSilenceNs ? std::min(interval_ns, period_ns_ + kIdlePollNs) : 0;
  }

  void take_answer() {
    std::optional<VisionBuffers> answer = request_->take_answer();
    if (!answer) return;
    request_.reset();
    if (connection_ && answer->server_id == connection_->server.server_id) return;
    if (connection_ && last_stream_id_ == connection_->stream_id) previous_ = connection_;
    connection_ = std::make_shared<Connection>(std::move(*answer), notices_);
    connection_->trailers.resize(connection_->server.buffers.size());
  }

  std::optional<Frame> take_frame() {
    const Notice notice = *std::exchange(notice_, std::nullopt);
    if (notice.index >= connection_->server.buffers.size()) {
      ++counts_.malformed;
      counts_.last_error = "a VisionIPC notice names a buffer that the server does not have";
      return std::nullopt;
    }
    const VisionBuffers::Buffer& buffer = connection_->server.buffers[notice.index];
    connection_->trailers[notice.index] = buffer.trailer();
    last_stream_id_ = connection_->stream_id;
    ++counts_.delivered;
    int64_t capture_ns = notice.start_of_frame_ns != 0 ? notice.start_of_frame_ns : notice.end_of_frame_ns;
    // Only a server's frame 0 can have been captured at the time 0: any other gives none.
    if (capture_ns == 0 && notice.frame_id != 0) capture_ns = notice_publish_ns_;
    return Frame{{.frame_id = notice.frame_id,
                  .capture_ns = capture_ns,
                  .end_ns = notice.end_of_frame_ns,
                  .stream_id = connection_->stream_id,
                  .sequence = count_,
                  .publish_ns = notice_publish_ns_},
                 buffer.layout,
                 {buffer.mapping.bytes().first(buffer.frame_bytes), buffer.id, buffer.dma_buf.get(), nullptr, count_,
                  connection_, is_unspoilt}};
  }

  const VisionIpcSource source_;
  const std::shared_ptr<MsgqReader> notices_;
  std::optional<VisionRequest> request_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Connection> previous_;
  StreamCounts counts_;

  std::optional<Notice> notice_;  // The newest, until its frame is handed out.
  uint64_t count_ = 0;
  uint64_t last_stream_id_ = 0;
  int64_t notice_publish_ns_ = 0;
  int64_t polled_ns_ = 0;
  int64_t noticed_ns_ = -kNsPerSecond;
  int64_t requested_ns_ = -kNsPerSecond;
  int64_t period_ns_ = 0;
};

}  // namespace

std::unique_ptr<FrameFeed> make_vision_feed(const VisionIpcSource& source) {
  return std::make_unique<VisionFeed>(source);
}

}  // namespace camwarp::openpilot
