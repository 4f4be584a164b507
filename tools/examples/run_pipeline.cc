// The pipeline in your own process, with no daemon or bus. A raw file stands in for the rig's first camera.
//
//   g++ run_pipeline.cc $(pkg-config --cflags --libs camwarp) -o run_pipeline
//   run_pipeline RIG FRAMES.nv12

#include <fstream>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

#include "common/error.h"
#include "selfdrive/pipeline/open_backend.h"
#include "selfdrive/pipeline/pipeline.h"

namespace {

constexpr int64_t kPeriodNs = 50'000'000;

// Lends the memory that each tensor is made in, and is told when it is ready.
class Model final : public camwarp::TensorSink {
 public:
  explicit Model(const camwarp::Rig& rig) {
    for (const camwarp::TensorInfo& info : camwarp::describe_tensors(rig)) inputs_.emplace_back(info.byte_count());
  }

  std::span<uint8_t> begin(int tensor) override { return inputs_[tensor]; }

  // Run the model here.
  void publish(int tensor, camwarp::TensorInfo& info) override {
    const uint64_t sum = std::accumulate(inputs_[tensor].begin(), inputs_[tensor].end(), uint64_t{0});
    std::cout << info.output << " " << info.set_number << ": " << info.byte_count() << " bytes, sum " << sum << '\n';
  }

 private:
  std::vector<std::vector<uint8_t>> inputs_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "Usage: run_pipeline RIG FRAMES\n";
    return 2;
  }
  const camwarp::Rig rig = camwarp::load_rig(argv[1]);
  std::ifstream file(argv[2], std::ios::binary);
  if (!file) throw camwarp::InputError(std::string("cannot open ") + argv[2]);

  Model model(rig);
  camwarp::Pipeline pipeline(rig, camwarp::open_backend(rig, "cpu").backend, model);
  const camwarp::RigSource& source = rig.sources.front();
  const auto layout = camwarp::FrameLayout::packed(source.size, source.format, source.stride);
  for (int64_t index = 0;; ++index) {
    // A frame may wait for its partners, so the pipeline shares in owning its memory.
    const auto bytes = std::make_shared<std::vector<uint8_t>>(layout.end());
    if (!file.read(reinterpret_cast<char*>(bytes->data()), std::ssize(*bytes))) break;
    pipeline.push(0, camwarp::Frame::of(*bytes, layout, index, index * kPeriodNs, bytes));
    pipeline.process();
  }
  pipeline.flush();
  if (file.gcount() != 0) throw camwarp::InputError("the file ends inside a frame; check the camera's size and format");
} catch (const std::exception& error) {
  std::cerr << "run_pipeline: " << error.what() << '\n';
  return 1;
}
