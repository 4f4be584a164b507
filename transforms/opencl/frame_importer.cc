#include "transforms/opencl/frame_importer.h"

#include <sys/mman.h>

#include <utility>

#include "common/error.h"
#include "common/fd.h"
#include "common/mapping.h"

namespace camwarp::opencl {
namespace {

// More than one, with new content each time, exposes a driver that keeps a copy.
constexpr int kChecks = 3;

bool is_aligned(const void* address, size_t alignment) { return reinterpret_cast<uintptr_t>(address) % alignment == 0; }

void* writable(std::span<const uint8_t> bytes) { return const_cast<uint8_t*>(bytes.data()); }

}  // namespace

FrameImporter::FrameImporter(Device& device)
    : device_(device), is_cpu_(device.id.getInfo<CL_DEVICE_TYPE>() == CL_DEVICE_TYPE_CPU) {
  if (device.id.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() != 0) host_way_ = Way::kHostPointer;
  if (device.has_extension("cl_qcom_ext_host_ptr") && device.has_extension("cl_qcom_ion_host_ptr")) {
    device.id.getInfo(CL_DEVICE_PAGE_SIZE_QCOM, &qualcomm_page_bytes_);
    device.id.getInfo(CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM, &qualcomm_padding_bytes_);
    dma_buf_way_ = Way::kQualcomm;
    host_way_ = Way::kUpload;  // The extension takes only ION memory; the touched rows are less to copy than a frame.
  }
  if (device.has_extension("cl_arm_import_memory")) {
    import_memory_arm_ = reinterpret_cast<decltype(import_memory_arm_)>(
        clGetExtensionFunctionAddressForPlatform(device.id.getInfo<CL_DEVICE_PLATFORM>(), "clImportMemoryARM"));
    const auto way_for = [&](const char* extension) {
      return import_memory_arm_ != nullptr && device.has_extension(extension) ? Way::kArm : Way::kUpload;
    };
    host_way_ = way_for("cl_arm_import_memory_host");
    dma_buf_way_ = way_for("cl_arm_import_memory_dma_buf");
  }
  if (host_way_ != Way::kUpload && !host_imports_work()) host_way_ = Way::kUpload;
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
    return is_cpu_ && frame.dma_buf_fd < 0 ? import_host(frame.bytes).buffer : cl::Buffer();
  }
  auto found = imports_.find(frame.id);
  if (found == imports_.end())
    found = imports_.emplace(frame.id, frame.dma_buf_fd < 0 ? import_host(frame.bytes) : import_dma_buf(frame)).first;
  Import& imported = found->second;
  // No dma-buf is at hand at start, so each is checked on its first frames.
  if (frame.dma_buf_fd >= 0 && imported.bytes != 0 && imported.checks < kChecks) {
    ++imported.checks;
    if (!device_sees(imported, frame.bytes)) imported.bytes = 0;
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
  device_.wait();
  imports_.clear();
}

std::string FrameImporter::description() const {
  constexpr std::array kWays = {"upload", "host pointer", "cl_arm_import_memory", "cl_qcom_ion_host_ptr"};
  return fmt::format("frames by {}, dma-bufs by {}", kWays[static_cast<size_t>(host_way_)],
                     kWays[static_cast<size_t>(dma_buf_way_)]);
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
    const std::array<cl_import_properties_arm, 3> properties = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
    memory = import_memory_arm_(device_.context(), CL_MEM_READ_ONLY, properties.data(), &fd, bytes, nullptr);
  } else if (dma_buf_way_ == Way::kQualcomm && is_aligned(frame.bytes.data(), qualcomm_page_bytes_)) {
    const off_t room = ::lseek(fd, 0, SEEK_END) - static_cast<off_t>(qualcomm_padding_bytes_);
    if (room <= 0) return {};
    bytes = std::min(bytes, static_cast<size_t>(room));
    // The policy must match the allocation, which cannot be asked: publishers are told to allocate cached memory.
    cl_mem_ion_host_ptr ion = {{CL_MEM_ION_HOST_PTR_QCOM, CL_MEM_HOST_WRITEBACK_QCOM}, fd, writable(frame.bytes)};
    memory = clCreateBuffer(device_.context(), CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM, bytes,
                            &ion, nullptr);
  }
  if (memory == nullptr) return {};
  return {cl::Buffer(memory), bytes, dma_buf_way_ == Way::kQualcomm};
}

void FrameImporter::give_to_device(Import& import) const {
  if (import.mapped != nullptr)
    device_.queue.enqueueUnmapMemObject(import.buffer, std::exchange(import.mapped, nullptr));
}

// Invalidating keeps a driver that holds a copy from writing it back into memory that is read-only here.
void FrameImporter::give_to_host(Import& import) const {
  if (!import.needs_mapping || import.bytes == 0 || import.mapped != nullptr) return;
  import.mapped =
      device_.queue.enqueueMapBuffer(import.buffer, CL_FALSE, CL_MAP_WRITE_INVALIDATE_REGION, 0, import.bytes);
}

bool FrameImporter::device_sees(Import& import, std::span<const uint8_t> bytes) const {
  const size_t count = std::min<size_t>(import.bytes, 256), step = import.bytes / count;
  const cl::Buffer result(device_.context, CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR, count);
  cl::Kernel probe = device_.kernel("probe");
  probe.setArg(0, import.buffer);
  probe.setArg(1, static_cast<cl_uint>(step));
  probe.setArg(2, result);
  give_to_device(import);
  device_.queue.enqueueNDRangeKernel(probe, cl::NullRange, count, 1);
  auto* seen = static_cast<uint8_t*>(device_.queue.enqueueMapBuffer(result, CL_FALSE, CL_MAP_READ, 0, count));
  device_.wait();
  bool same = true;
  for (size_t i = 0; i < count; ++i) same &= seen[i] == bytes[i * step];
  device_.queue.enqueueUnmapMemObject(result, seen);
  return same;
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
    device_.wait();
    for (size_t i = 0; i < kBytes; ++i) producer.data()[i] = static_cast<uint8_t>(i / 251 + round);
    works = device_sees(imported, slot.bytes());
  }
  return works;
}

}  // namespace camwarp::opencl
