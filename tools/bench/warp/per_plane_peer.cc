#include "tools/bench/warp/methods.h"
#include "transforms/opencl/device.h"
#include "transforms/sampling.h"

namespace camwarp::bench {
namespace {

constexpr const char* kSource =
#include "tools/bench/warp/per_plane.cl.inc"
    ;

// It shares camwarp's advantages where the design allows: no frame is copied, matrices travel as arguments, chroma goes
// straight to its place, and there is one wait.
class PerPlane {
 public:
  explicit PerPlane(const NamedCase& work)
      : work_(work),
        device_(opencl::all_devices().at(0), {.timeout_ms = kTimeoutMs}),
        program_(device_.context, kSource, true),
        warp_(program_, "warp_plane"),
        pack_(program_, "pack_luma"),
        luma_(device_.context, CL_MEM_READ_WRITE, work.outputs[0].format.size.area()),
        tensor_(device_.context, CL_MEM_READ_WRITE, work.outputs[0].format.frame_bytes()) {}

  void run(std::span<const FrameBuffer> frames, Tensors& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const NamedOutput& output = work_.outputs[i];
      const Mat3 matrix = *camera_from_output(output.cameras[0], output.view, output.format.size);
      for (int channel = 0; channel < 3; ++channel) {
        warp_channel(buffer_of(frames[i]), channel, channel == 0 ? matrix : chroma_matrix(matrix), output.format);
      }
      pack_.setArg(0, luma_);
      pack_.setArg(1, tensor_);
      queue_->enqueueNDRangeKernel(pack_, cl::NullRange,
                                   range({output.format.size.width / 8, output.format.size.height}));
      queue_->enqueueReadBuffer(tensor_, CL_FALSE, 0, tensors[i].size(), tensors[i].data());
    }
    queue_.wait();
  }

 private:
  static cl::NDRange range(Size size) { return {static_cast<size_t>(size.width), static_cast<size_t>(size.height)}; }

  const cl::Buffer& buffer_of(const FrameBuffer& frame) {
    return buffers_
        .try_emplace(frame.id, device_.context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, frame.bytes.size(),
                     const_cast<uint8_t*>(frame.bytes.data()))
        .first->second;
  }

  void warp_channel(const cl::Buffer& frame, int index, const Mat3& matrix, const TensorFormat& format) {
    const ChannelLayout channel(work_.layout, index);
    cl_float16 floats{};
    std::ranges::transform(matrix, floats.s, [](double value) { return static_cast<float>(value); });
    cl_uint argument = 0;
    const auto set_all = [&](const auto&... values) { (warp_.setArg(argument++, values), ...); };
    set_all(frame, channel.offset, channel.stride, channel.step,
            cl_int2{{channel.size.width - 1, channel.size.height - 1}}, floats, index == 0 ? luma_ : tensor_,
            static_cast<cl_int>(format.element_index(index, 0, 0)));
    queue_->enqueueNDRangeKernel(warp_, cl::NullRange, range(index == 0 ? format.size : format.size.half()));
  }

  const NamedCase& work_;
  opencl::Device device_;
  opencl::Queue queue_{device_};
  cl::Program program_;
  cl::Kernel warp_, pack_;
  cl::Buffer luma_, tensor_;
  std::map<uint64_t, cl::Buffer> buffers_;
};

// A launch for each plane with coordinates computed in the kernel, then one that packs luma.
Method opencl_per_plane(const NamedCase& work) {
  return [peer = std::make_shared<PerPlane>(work)](std::span<const FrameBuffer> frames, Tensors& tensors) {
    peer->run(frames, tensors);
  };
}

const Peer kPerPlane([](Suite& suite) {
  if (suite.work().name == "driving" && !opencl_backend_names().empty())
    suite.add_peer("opencl_per_plane", opencl_per_plane);
});

}  // namespace
}  // namespace camwarp::bench
