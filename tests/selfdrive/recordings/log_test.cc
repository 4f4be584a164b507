#include <gtest/gtest.h>

#include "common/files.h"
#include "selfdrive/recordings/cwlog/log_queue.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/cwlog/log_writer.h"
#include "selfdrive/recordings/cwlog/rebuilt_tensors.h"
#include "selfdrive/recordings/picture.h"

namespace camwarp {
namespace {

class Log : public testing::Test {
 protected:
  ~Log() override { std::filesystem::remove_all(folder_); }

  static std::vector<uint8_t> pixels(uint64_t id) {
    return std::vector<uint8_t>(kLayout.end(), static_cast<uint8_t>(id));
  }

  // A chunk for each frame. Returns the file, and notes where each frame's chunk ends.
  std::vector<uint8_t> write_frames(uint64_t count) {
    LogWriter writer(folder_);
    writer.write(RunningRig{.run_id = 1, .file = {"rig.yaml", "text"}}, {}, 0);
    for (uint64_t id = 0; id < count; ++id) {
      writer.write(LoggedFrame{"road", {.frame_id = id}, kLayout}, pixels(id), 0);
      writer.tick(LogWriter::kChunkNs);
      chunk_ends_.push_back(file_size(folder_ / "000000.cwlog"));
    }
    writer.close(0);
    const std::string bytes = read_file(folder_ / "000000.cwlog", 1 << 20);
    return {bytes.begin(), bytes.end()};
  }

  // How many frames play; each must be as it was written.
  size_t play(std::span<const uint8_t> bytes) {
    LogReader reader(bytes);
    reader.problems().keep_quiet();
    size_t count = 0;
    while (const auto record = reader.next()) {
      const auto* frame = std::get_if<LoggedFrame>(&*record);
      if (const auto picture = frame != nullptr ? reader.read(*frame) : std::nullopt) {
        EXPECT_EQ(packed_bytes(*picture), pixels(frame->info.frame_id));
        ++count;
      }
    }
    problems_ = reader.problems().list();
    return count;
  }

  static inline const FrameLayout kLayout = FrameLayout::packed({8, 4});
  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / fmt::format("camwarp-log-{}", ::getpid());
  std::vector<size_t> chunk_ends_;
  std::vector<std::string> problems_;
};

TEST_F(Log, CutAtAnyBytePlaysEveryWholeChunkAndSaysWhereItEnds) {
  const std::vector<uint8_t> bytes = write_frames(4);
  EXPECT_EQ(play(bytes), 4U);
  EXPECT_TRUE(problems_.empty());
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    size_t whole = 0;
    for (const size_t end : chunk_ends_) whole += end <= cut ? 1 : 0;
    ASSERT_EQ(play(std::span(bytes).first(cut)), whole) << cut;
    ASSERT_EQ(problems_.size(), 1U) << cut;
    if (whole > 0) {
      ASSERT_NE(problems_[0].find(fmt::format("ends at byte {},", chunk_ends_[whole - 1])), std::string::npos);
    }
  }
}

TEST_F(Log, DamageToAnyByteCostsOnlyItsChunkAndIsReported) {
  std::vector<uint8_t> bytes = write_frames(4);
  for (size_t at = chunk_ends_[0]; at < chunk_ends_[1]; ++at) {
    bytes[at] ^= 0xff;
    const size_t played = play(bytes);
    ASSERT_GE(played, 3U) << at;
    ASSERT_EQ(problems_.size(), 4 - played) << at;
    bytes[at] ^= 0xff;
  }
}

TEST_F(Log, VerificationFindsTheOneTensorThatDiffers) {
  LogReader sound(std::filesystem::path("tests/selfdrive/recordings/fixtures/version1.cwlog"));
  LogWriter writer(folder_);
  while (const auto record = sound.next()) {
    std::vector<uint8_t> bytes;
    if (const auto* frame = std::get_if<LoggedFrame>(&*record)) bytes = packed_bytes(*sound.read(*frame));
    if (const auto* tensor = std::get_if<LoggedTensor>(&*record)) {
      bytes = *sound.read(*tensor);
      if (tensor->info.output == "img" && tensor->info.sequence == 3) bytes.back() ^= 1;
    }
    writer.write(*record, bytes, 0);
  }
  writer.close(0);

  RebuiltTensors rebuilt({.path = folder_}, "reference");
  for (Tensor tensor; rebuilt.next(tensor);) {
  }
  EXPECT_EQ(rebuilt.tallies().at("img").differed, 1);
  EXPECT_EQ(rebuilt.tallies().at("img").matched, 5);
  EXPECT_EQ(rebuilt.tallies().at("big_img").matched, 6);
}

TEST(LogQueue, ASlowDiskCostsFramesBeforeTensorsAndIsMarked) {
  const std::vector<uint8_t> bytes(9000);
  LogQueue queue(45'000);
  for (int i = 0; i < 10; ++i) queue.push({LoggedFrame{"road"}, bytes});
  for (int i = 0; i < 3; ++i) queue.push({LoggedTensor{{.output = "img"}}, bytes});
  queue.close();

  std::string order;
  while (const auto entry = queue.pop({})) {
    const auto* gap = std::get_if<LogGap>(&entry->record);
    order += gap != nullptr                                       ? describe(*gap) + "; "
             : std::holds_alternative<LoggedFrame>(entry->record) ? "frame; "
                                                                  : "tensor; ";
  }
  EXPECT_EQ(order, "frame; frame; frame; 7 frames of road (slow disk); tensor; 2 tensors of img (slow disk); ");
}

}  // namespace
}  // namespace camwarp
