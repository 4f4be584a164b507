// A model's input side: reads the newest tensors of an output, on the bus in $CAMWARP_BUS or the default one.
//
//   g++ read_tensors.cc $(pkg-config --cflags --libs camwarp) -o read_tensors
//   read_tensors OUTPUT [COUNT]

#include <iostream>
#include <numeric>
#include <string>

#include "msgs/tensors.h"

int main(int argc, char** argv) try {
  using namespace std::chrono_literals;
  if (argc < 2) {
    std::cerr << "Usage: read_tensors OUTPUT [COUNT]\n";
    return 2;
  }
  camwarp::TensorSubscriber subscriber(camwarp::Bus(), argv[1]);
  // A camwarp::Tensor in its place would get a checked copy, to keep for as long as you like.
  camwarp::SharedTensor tensor;
  for (uint64_t left = argc > 2 ? std::stoull(argv[2]) : UINT64_MAX; left > 0;) {
    if (!subscriber.receive(tensor, 1s)) {
      if (subscriber.ended()) break;
      std::cerr << (subscriber.has_publisher() ? "no tensor for a second\n" : "waiting for the daemon\n");
      continue;
    }
    // Run the model here, straight from shared memory. Its result counts only if read() then says yes.
    uint64_t sum = 0;
    if (!tensor.read([&](std::span<const uint8_t> bytes) { sum = std::accumulate(bytes.begin(), bytes.end(), sum); })) {
      continue;
    }
    std::cout << "tensor " << tensor.info.sequence << ": " << tensor.info.byte_count() << " bytes, sum " << sum;
    for (const camwarp::TensorSource& source : tensor.info.sources) {
      std::cout << ", " << source.camera << " frame " << source.frame_id;
    }
    std::cout << std::endl;
    --left;
  }
} catch (const std::exception& error) {
  std::cerr << "read_tensors: " << error.what() << '\n';
  return 1;
}
