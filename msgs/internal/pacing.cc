#include "msgs/internal/pacing.h"

#include <algorithm>
#include <charconv>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr std::string_view kReaderPrefix = "reader ";
constexpr std::string_view kDaemonPrefix = "daemon ";
static_assert(kReaderPrefix.size() == kDaemonPrefix.size());

constexpr size_t kMaxReaders = 256;

}  // namespace

std::string pacing_topic(uint64_t reader_id, bool is_daemon) {
  return fmt::format("{}{}", is_daemon ? kDaemonPrefix : kReaderPrefix, reader_id);
}

Pacers::Reader* Pacers::find_or_add(uint64_t id) {
  const auto place = std::ranges::lower_bound(readers_, id, {}, &Reader::id);
  if (place != readers_.end() && place->id == id) return &*place;
  return readers_.size() < kMaxReaders ? &*readers_.insert(place, {.id = id}) : nullptr;
}

void Pacers::hear(Bytes message, uint64_t sequence) {
  if (message.empty()) return;
  if (message[0] == kAcknowledge) return hear_acknowledgement(message.subspan(1), sequence);

  const std::string_view topic = text_of(message.subspan(1));
  if (!topic.starts_with(kReaderPrefix) && !topic.starts_with(kDaemonPrefix)) return;
  uint64_t id = 0;
  std::from_chars(topic.data() + kReaderPrefix.size(), topic.data() + topic.size(), id);
  if (!ids_.contains(id)) return;
  if (message[0] == kUnsubscribe) std::erase_if(readers_, [&](const Reader& reader) { return reader.id == id; });
  if (Reader* reader = message[0] == kSubscribe ? find_or_add(id) : nullptr) {
    *reader = {.id = id, .is_daemon = topic.starts_with(kDaemonPrefix), .subscribed = true, .finished = sequence};
  }
}

void Pacers::hear_acknowledgement(Bytes body, uint64_t sequence) {
  Acknowledgement heard;
  try {
    parse(body, scratch_, heard);
  } catch (const InputError&) {
    return;  // Its sender will be late, and is dealt with as such.
  }
  const auto reader = std::ranges::find(readers_, heard.reader_id, &Reader::id);
  if (reader == readers_.end() || heard.stream_id != stream_id_) return;
  reader->finished = std::max(reader->finished, std::min(heard.sequence, sequence));
  reader->saw_end |= heard.saw_end;
  reader->left_behind = false;
}

void Pacers::find_newcomers(const Roster& roster) {
  std::erase_if(readers_,
                [&](const Reader& reader) { return !reader.subscribed && !roster.find({reader.id, reader.id}); });
  // Searches the gap before each known reader, and the one after the last.
  for (size_t i = 0; i <= readers_.size();) {
    const uint64_t first = i == 0 ? ids_.first : readers_[i - 1].id + 1;
    const uint64_t last = i == readers_.size() ? ids_.last : readers_[i].id - 1;
    const std::optional<uint64_t> id = roster.find({first, last});
    if (!id || find_or_add(*id) == nullptr) ++i;
  }
}

void Pacers::restart(uint64_t stream_id) {
  stream_id_ = stream_id;
  release(0);
}

void Pacers::release(uint64_t sequence) {
  for (Reader& reader : readers_) reader.finished = sequence;
}

void Pacers::expect_end() {
  std::erase_if(readers_, [](const Reader& reader) { return !reader.subscribed; });
  for (Reader& reader : readers_) reader.saw_end = false;
}

bool Pacers::has_daemon() const { return std::ranges::any_of(readers_, &Reader::is_daemon); }

bool Pacers::all_reached(uint64_t sequence, bool end) const {
  return std::ranges::all_of(readers_, [&](const Reader& reader) { return reader.reached(sequence, end); });
}

void Pacers::leave_behind(uint64_t sequence, bool end) {
  for (Reader& reader : readers_) reader.left_behind |= !reader.reached(sequence, end);
}

}  // namespace camwarp
