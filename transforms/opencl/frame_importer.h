#pragma once

#include "common/frame_buffer.h"
#include "transforms/opencl/device.h"

namespace camwarp::opencl {

// Lets kernels read frames where they lie, if the driver has a way and that way is seen to work.
class FrameImporter {
 public:
  FrameImporter(Device& device, Queue& queue);
  ~FrameImporter();

  // The frame's first `needed_bytes` as a buffer that kernels may read until release_to_host(), or a null buffer if
  // the frame has to be uploaded.
  cl::Buffer acquire(const FrameBuffer& frame, size_t needed_bytes);
  // Enqueues what lets producers write the acquired frames again.
  void release_to_host();
  void forget();

  std::string description() const;

 private:
  enum class Way : uint8_t { kUpload, kHostPointer, kArm, kQualcommIon, kQualcommDmaBuf };

  struct Import {
    cl::Buffer buffer;
    size_t bytes = 0;  // 0 if the import failed.
    // Host-pointer buffers may be written only while mapped, so they stay mapped except while kernels read them.
    bool needs_mapping = false;
    void* mapped = nullptr;
    int checks = 0;
  };

  static std::string_view name_of(Way way);
  Import import_host(std::span<const uint8_t> bytes) const;
  Import import_dma_buf(const FrameBuffer& frame) const;
  void give_to_device(Import& import) const;
  void give_to_host(Import& import) const;
  bool device_sees(Import& import, std::span<const uint8_t> bytes, Queue::Work work) const;
  void compile_probe() const;
  bool host_imports_work() const;

  Device& device_;
  Queue& queue_;
  Way host_way_ = Way::kUpload, dma_buf_way_ = Way::kUpload;
  decltype(&clImportMemoryARM) import_memory_arm_ = nullptr;
  size_t qualcomm_page_bytes_ = 1, qualcomm_padding_bytes_ = 0;
  std::map<uint64_t, Import> imports_;
};

}  // namespace camwarp::opencl
