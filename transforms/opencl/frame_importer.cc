#include "transforms/opencl/frame_importer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/error.h"
#include "common/fd.h"
#include "common/mapping.h"

namespace camwarp::opencl {
namespace {

// More than one, with new content each time, exposes a driver that keeps a copy.
constexpr int kChecks = 3;
constexpr size_t kProbedBytes = 256;
// CL_MEM_DMABUF_HOST_PTR_QCOM, which only Qualcomm's own cl_ext_qcom.h defines. Its struct is laid out as ION's.
constexpr cl_uint kDmaBufHostPtrQcom = 0x411D;

bool is_aligned(const void* address, size_t alignment) { return reinterpret_cast<uintptr_t>(address) % alignment == 0; }

void* writable(std::span<const uint8_t> bytes) { return const_cast<uint8_t*>(bytes.data()); }

}  // namespace

FrameImporter::FrameImporter(Device& device, Queue& queue) : device_(device), queue_(queue) {
  if (device.id.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() != 0) host_way_ = Way::kHostPointer;
  const bool has_ion = device.has_extension("cl_qcom_ion_host_ptr");
  if (device.has_extension("cl_qcom_ext_host_ptr") && (has_ion || device.has_extension("cl_qcom_dmabuf_host_ptr"))) {
    device.id.getInfo(CL_DEVICE_PAGE_SIZE_QCOM, &qualcomm_page_bytes_);
    device.id.getInfo(CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM, &qualcomm_padding_bytes_);
    dma_buf_way_ = has_ion ? Way::kQualcommIon : Way::kQualcommDmaBuf;
    host_way_ = Way::kUpload;  // The extensions take only dma-bufs; the touched rows are less to copy than a frame.
  }
  if (device.has_extension("cl_arm_import_memory")) {
    cl_platform_id platform = nullptr;  // The typed getInfo() returns another type in newer headers.
    device.id.getInfo(CL_DEVICE_PLATFORM, &platform);
    import_memory_arm_ = reinterpret_cast<decltype(import_memory_arm_)>(
        clGetExtensionFunctionAddressForPlatform(platform, "clImportMemoryARM"));
    const auto way_for = [&](const char* extension) {
      return import_memory_arm_ != nullptr && device.has_extension(extension) ? Way::kArm : Way::kUpload;
    };
    host_way_ = way_for("cl_arm_import_memory_host");
    dma_buf_way_ = way_for("cl_arm_import_memory_dma_buf");
  }
  if (host_way_ != Way::kUpload && !host_imports_work()) host_way_ = Way::kUpload;
  if (dma_buf_way_ != Way::kUpload) compile_probe();
}

FrameImporter::~FrameImporter() {
  try {
    forget();
  } catch (const std::exception&) {
    // The device is being given up either way.
  }
}

cl::Buffer FrameImporter::acquire(const FrameBuffer& frame, size_t needed_bytes) {
  if (frame.id == 0) {
    // Pinning pages for one use costs a GPU more than the upload does.
    return device_.is_cpu && frame.dma_buf_fd < 0 ? import_host(frame.bytes).buffer : cl::Buffer();
  }
  auto found = imports_.find(frame.id);
  if (found == imports_.end()) {
    found = imports_.emplace(frame.id, frame.dma_buf_fd < 0 ? import_host(frame.bytes) : import_dma_buf(frame)).first;
  }
  Import& imported = found->second;
  // No dma-buf is at hand at start, so each is checked on its first frames.
  if (frame.dma_buf_fd >= 0 && imported.bytes != 0 && imported.checks < kChecks) {
    ++imported.checks;
    if (!device_sees(imported, frame.bytes, Queue::Work::kUsual)) imported.bytes = 0;
  }
  if (imported.bytes < needed_bytes) return {};
  give_to_device(imported);
  return imported.buffer;
}

void FrameImporter::release_to_host() {
  for (auto& [id, import] : imports_) give_to_host(import);
}

void FrameImporter::forget() {
  if (imports_.empty()) return;
  for (auto& [id, import] : imports_) give_to_device(import);
  queue_.wait();
  imports_.clear();
}

std::string FrameImporter::description() const {
  return fmt::format("frames by {}, dma-bufs by {}", name_of(host_way_), name_of(dma_buf_way_));
}

std::string_view FrameImporter::name_of(Way way) {
  switch (way) {
    case Way::kHostPointer:
      return "host pointer";
    case Way::kArm:
      return "cl_arm_import_memory";
    case Way::kQualcommIon:
      return "cl_qcom_ion_host_ptr";
    case Way::kQualcommDmaBuf:
      return "cl_qcom_dmabuf_host_ptr";
    case Way::kUpload:
      break;
  }
  return "upload";
}

FrameImporter::Import FrameImporter::import_host(std::span<const uint8_t> bytes) const {
  cl_mem memory = nullptr;
  if (host_way_ == Way::kHostPointer) {
    memory = clCreateBuffer(device_.context(), CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, bytes.size(), writable(bytes),
                            nullptr);
  } else if (host_way_ == Way::kArm && is_aligned(bytes.data(), static_cast<size_t>(::getpagesize()))) {
    // Unaligned imports may not share a page, which buffers that are not ours could.
    memory = import_memory_arm_(device_.context(), CL_MEM_READ_ONLY, nullptr, writable(bytes), bytes.size(), nullptr);
  }
  if (memory == nullptr) return {};
  return {cl::Buffer(memory), bytes.size(), host_way_ == Way::kHostPointer};
}

FrameImporter::Import FrameImporter::import_dma_buf(const FrameBuffer& frame) const {
  cl_mem memory = nullptr;
  size_t bytes = frame.bytes.size();
  int fd = frame.dma_buf_fd;
  if (dma_buf_way_ == Way::kArm) {
    // Otherwise the device may read what the host's caches have not yet written back. An old driver refuses the
    // property, and its frames are uploaded.
    const std::array<cl_import_properties_arm, 5> properties = {
        CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, CL_IMPORT_DMA_BUF_DATA_CONSISTENCY_WITH_HOST_ARM, CL_TRUE, 0};
    memory = import_memory_arm_(device_.context(), CL_MEM_READ_ONLY, properties.data(), &fd, bytes, nullptr);
  } else if (dma_buf_way_ != Way::kUpload && is_aligned(frame.bytes.data(), qualcomm_page_bytes_)) {
    const off_t room = ::lseek(fd, 0, SEEK_END) - static_cast<off_t>(qualcomm_padding_bytes_);
    if (room <= 0) return {};
    bytes = std::min(bytes, static_cast<size_t>(room));
    const cl_uint type = dma_buf_way_ == Way::kQualcommIon ? CL_MEM_ION_HOST_PTR_QCOM : kDmaBufHostPtrQcom;
    // The policy must match the allocation, which cannot be asked: publishers are told to allocate cached memory.
    cl_mem_ion_host_ptr source = {{type, CL_MEM_HOST_WRITEBACK_QCOM}, fd, writable(frame.bytes)};
    memory = clCreateBuffer(device_.context(), CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM, bytes,
                            &source, nullptr);
  }
  if (memory == nullptr) return {};
  return {cl::Buffer(memory), bytes, dma_buf_way_ != Way::kArm};
}

void FrameImporter::give_to_device(Import& import) const {
  if (import.mapped == nullptr) return;
  queue_->enqueueUnmapMemObject(import.buffer, std::exchange(import.mapped, nullptr), nullptr, queue_.watch());
}

// Invalidating keeps a driver that holds a copy from writing it back into memory that is read-only here.
void FrameImporter::give_to_host(Import& import) const {
  if (!import.needs_mapping || import.bytes == 0 || import.mapped != nullptr) return;
  import.mapped = queue_->enqueueMapBuffer(import.buffer, CL_FALSE, CL_MAP_WRITE_INVALIDATE_REGION, 0, import.bytes);
}

bool FrameImporter::device_sees(Import& import, std::span<const uint8_t> bytes, Queue::Work work) const {
  const size_t count = std::min(import.bytes, kProbedBytes), step = import.bytes / count;
  const cl::Buffer result(device_.context, CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR, count);
  cl::Kernel probe = device_.kernel(Program::kProbe, "probe");
  probe.setArg(0, import.buffer);
  probe.setArg(1, static_cast<cl_uint>(step));
  probe.setArg(2, result);
  give_to_device(import);
  queue_->enqueueNDRangeKernel(probe, cl::NullRange, count, 1, nullptr, queue_.watch());
  auto* seen = static_cast<uint8_t*>(queue_->enqueueMapBuffer(result, CL_FALSE, CL_MAP_READ, 0, count));
  queue_.wait(work);
  bool same = true;
  for (size_t i = 0; i < count; ++i) same &= seen[i] == bytes[i * step];
  queue_->enqueueUnmapMemObject(result, seen);
  return same;
}

// A dma-buf is checked between frames, where there is no time to compile.
void FrameImporter::compile_probe() const {
  std::array<uint8_t, kProbedBytes> zeros{};
  Import copy = {{device_.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, zeros.size(), zeros.data()}, zeros.size()};
  device_sees(copy, zeros, Queue::Work::kFirstLaunch);
}

// As a ring slot is used: mapped read-only here, and rewritten through another mapping between launches.
bool FrameImporter::host_imports_work() const {
  constexpr size_t kBytes = 1 << 16;
  const UniqueFd memory(::memfd_create("camwarp-import-check", MFD_CLOEXEC));
  if (!memory || ::ftruncate(memory.get(), kBytes) != 0) throw_errno("cannot make shared memory");
  const Mapping producer(memory.get(), kBytes, Mapping::Access::kReadWrite);
  const Mapping slot(memory.get(), kBytes, Mapping::Access::kReadOnly);
  Import imported = import_host(slot.bytes());
  bool works = imported.bytes != 0;
  for (int round = 1; works && round <= kChecks; ++round) {
    give_to_host(imported);
    queue_.wait();
    for (size_t i = 0; i < kBytes; ++i) producer.data()[i] = static_cast<uint8_t>(i / 251 + round);
    works = device_sees(imported, slot.bytes(), Queue::Work::kFirstLaunch);
  }
  return works;
}

}  // namespace camwarp::opencl
