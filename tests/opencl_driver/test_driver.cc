// Preloaded in front of a real OpenCL implementation, this makes it behave as another driver. It aborts when a rule of
// the extensions that it offers is broken, and reports what it saw on exit. CAMWARP_TEST_DRIVER chooses:
//
//   mali       cl_arm_import_memory for host memory and dma-bufs
//   old-mali   the same without the property that keeps a dma-buf consistent with the host
//   adreno     cl_qcom_ext_host_ptr and cl_qcom_ion_host_ptr
//   new-adreno cl_qcom_ext_host_ptr and cl_qcom_dmabuf_host_ptr
//   slow       takes longer over each kernel's first launch than the daemon waits for a frame
//   discrete   no memory in common with the host
//   stale      offers Mali's imports, but they copy and go stale
//   blind      offers Mali's imports, but they show zeros
//   refusing   offers Mali's imports, but they fail
//
// These begin once the file $CAMWARP_TEST_DRIVER_TRIGGER exists, or at once if that is unset:
//
//   fail, hang, crash   launches go so
//   abort      launches are accepted and then end in error, as after a GPU's reset
//   skip       launches report success and do nothing
//   halve      launches report success and leave out half their work-groups
//   lose       has no memory in common with the host, and uploads are accepted and then end in error
//
// Any file descriptor that can be mapped passes for a dma-buf.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

constexpr size_t kPageBytes = 4096, kPaddingBytes = 512;

std::string mode() {
  const char* name = std::getenv("CAMWARP_TEST_DRIVER");
  return name != nullptr ? name : "";
}
bool offers_arm() { return mode().ends_with("mali") || mode() == "stale" || mode() == "blind" || mode() == "refusing"; }
bool offers_qcom() { return mode().ends_with("adreno"); }

bool is_triggered() {
  const char* trigger = std::getenv("CAMWARP_TEST_DRIVER_TRIGGER");
  return trigger == nullptr || ::access(trigger, F_OK) == 0;
}

cl_event user_event(cl_command_queue queue) {
  cl_context context = nullptr;
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  return clCreateUserEvent(context, nullptr);
}

// Accepts a command without running it. Only its own event tells how it ended.
cl_int pretend(cl_command_queue queue, cl_event* event, cl_int status) {
  if (event != nullptr) clSetUserEventStatus(*event = user_event(queue), status);
  return CL_SUCCESS;
}

// Later commands wait until the returned event is complete.
cl_event block(cl_command_queue queue) {
  cl_event gate = user_event(queue);
  clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr);
  return gate;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "test driver: broken rule: %s\n", rule);
  std::abort();
}

struct Imported {
  bool arm;
  int mappings = 0;
};

struct State {
  std::recursive_mutex mutex;
  std::map<cl_mem, Imported> imports;
  std::map<cl_kernel, std::map<cl_uint, cl_mem>> arguments;
  std::set<std::string> launched;
  std::atomic<size_t> launches_on_imports, uploaded_bytes;
};
State& state() {
  static auto* kept = new State;  // The real driver's threads may outlive static destructors.
  return *kept;
}

__attribute__((destructor)) void report() {
  std::fprintf(stderr, "test driver: launches_on_imports=%zu uploaded_bytes=%zu\n", state().launches_on_imports.load(),
               state().uploaded_bytes.load());
}

cl_mem remember(cl_mem memory, bool arm) {
  const std::lock_guard lock(state().mutex);
  state().imports[memory] = {arm};
  const auto forget = [](cl_mem gone, void*) {
    const std::lock_guard again(state().mutex);
    state().imports.erase(gone);
  };
  clSetMemObjectDestructorCallback(memory, forget, nullptr);
  return memory;
}

// Notes a host access to `memory`, which changes its count of mappings by `change`.
void note_host_access(cl_mem memory, int change) {
  const std::lock_guard lock(state().mutex);
  const auto found = state().imports.find(memory);
  if (found == state().imports.end()) return;
  require(!found->second.arm, "memory from clImportMemoryARM cannot be mapped, read or written by commands");
  found->second.mappings += change;
}

bool is_mapping_of_dma_buf(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (std::stoul(line, nullptr, 16) == reinterpret_cast<uintptr_t>(address)) return line.find("dmabuf") != line.npos;
  }
  return false;
}

cl_mem import_memory_arm(cl_context context, cl_mem_flags flags, const cl_import_properties_arm* properties,
                         void* memory, size_t size, cl_int* error) {
  require(flags == CL_MEM_READ_ONLY, "read-only memory is imported read-only");
  bool refuses = mode() == "refusing";
  if (properties != nullptr && properties[0] != 0 && properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM) {
    require(properties[2] == CL_IMPORT_DMA_BUF_DATA_CONSISTENCY_WITH_HOST_ARM && properties[3] == CL_TRUE,
            "a dma-buf that the host writes is kept consistent with it");
    require(properties[0] == CL_IMPORT_TYPE_ARM && properties[4] == 0, "properties are pairs, ended by 0");
    refuses |= mode() == "old-mali";
    const int fd = *static_cast<int*>(memory);
    require(::lseek(fd, 0, SEEK_END) >= static_cast<off_t>(size), "`memory` points to the fd of a long enough dma-buf");
    memory = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  } else {
    require(reinterpret_cast<uintptr_t>(memory) % kPageBytes == 0, "imports do not share a page");
    require(!is_mapping_of_dma_buf(memory), "a dma-buf is not imported through its mapping");
  }
  if (refuses) {
    if (error != nullptr) *error = CL_INVALID_OPERATION;
    return nullptr;
  }
  std::vector<char> zeros(size);
  flags |= mode().ends_with("mali") ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR;
  return remember(REAL(clCreateBuffer)(context, flags, size, mode() == "blind" ? zeros.data() : memory, error), true);
}

cl_int answer(const void* value, size_t size, size_t room, void* out, size_t* size_out) {
  if (size_out != nullptr) *size_out = size;
  if (out != nullptr && room < size) return CL_INVALID_VALUE;
  if (out != nullptr) std::memcpy(out, value, size);
  return CL_SUCCESS;
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* out, size_t* size_out) {
  const auto give = [&](auto value) { return answer(&value, sizeof(value), room, out, size_out); };
  if (name == CL_DEVICE_TYPE) return give(cl_device_type{CL_DEVICE_TYPE_GPU});
  if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) return give(cl_bool{mode() != "discrete" && mode() != "lose"});
  if (name == CL_DEVICE_PAGE_SIZE_QCOM && offers_qcom()) return give(kPageBytes);
  if (name == CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM && offers_qcom()) return give(kPaddingBytes);
  if (name != CL_DEVICE_EXTENSIONS) return REAL(clGetDeviceInfo)(device, name, room, out, size_out);
  const char* extensions = offers_arm() ? "cl_arm_import_memory cl_arm_import_memory_host cl_arm_import_memory_dma_buf"
                           : mode() == "adreno" ? "cl_qcom_ext_host_ptr cl_qcom_ion_host_ptr"
                           : offers_qcom()      ? "cl_qcom_ext_host_ptr cl_qcom_dmabuf_host_ptr"
                                                : "";
  return answer(extensions, std::strlen(extensions) + 1, room, out, size_out);
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id, const char* name) {
  return offers_arm() && std::strcmp(name, "clImportMemoryARM") == 0 ? reinterpret_cast<void*>(import_memory_arm)
                                                                     : nullptr;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* error) {
  if ((flags & CL_MEM_EXT_HOST_PTR_QCOM) == 0) return REAL(clCreateBuffer)(context, flags, size, host, error);
  const auto& ion = *static_cast<cl_mem_ion_host_ptr*>(host);
  require(offers_qcom(), "an extension is used only where it is offered");
  require((flags & CL_MEM_USE_HOST_PTR) != 0, "CL_MEM_EXT_HOST_PTR_QCOM comes with CL_MEM_USE_HOST_PTR");
  require(ion.ext_host_ptr.allocation_type == (mode() == "adreno" ? CL_MEM_ION_HOST_PTR_QCOM : 0x411D),
          "the allocation type is the offered one");
  require(ion.ext_host_ptr.host_cache_policy == CL_MEM_HOST_WRITEBACK_QCOM, "cached memory is declared write-back");
  require(reinterpret_cast<uintptr_t>(ion.ion_hostptr) % kPageBytes == 0, "memory is aligned to the device's page");
  require(::lseek(ion.ion_filedesc, 0, SEEK_END) >= static_cast<off_t>(size + kPaddingBytes),
          "padding follows the buffer");
  return remember(REAL(clCreateBuffer)(context, flags & ~CL_MEM_EXT_HOST_PTR_QCOM, size, ion.ion_hostptr, error),
                  false);
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocking, cl_map_flags flags, size_t offset,
                         size_t size, cl_uint waits, const cl_event* wait_list, cl_event* event, cl_int* error) {
  note_host_access(memory, 1);
  return REAL(clEnqueueMapBuffer)(queue, memory, blocking, flags, offset, size, waits, wait_list, event, error);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void* mapped, cl_uint waits,
                               const cl_event* wait_list, cl_event* event) {
  note_host_access(memory, -1);
  return REAL(clEnqueueUnmapMemObject)(queue, memory, mapped, waits, wait_list, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocking, size_t offset, size_t size,
                            const void* source, cl_uint waits, const cl_event* wait_list, cl_event* event) {
  note_host_access(memory, 0);
  require(blocking == CL_FALSE, "camwarp's own: uploads do not block");
  if (mode() == "lose" && is_triggered()) return pretend(queue, event, CL_OUT_OF_RESOURCES);
  state().uploaded_bytes += size;
  return REAL(clEnqueueWriteBuffer)(queue, memory, blocking, offset, size, source, waits, wait_list, event);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  {
    const std::lock_guard lock(state().mutex);
    if (index == 0) state().arguments.erase(kernel);  // A new kernel may have an old one's address.
    state().arguments[kernel][index] = size == sizeof(cl_mem) ? *static_cast<const cl_mem*>(value) : nullptr;
  }
  return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
                              const size_t* global, const size_t* local, cl_uint waits, const cl_event* wait_list,
                              cl_event* event) {
  char name[64] = "";
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof(name), name, nullptr);
  const bool is_warp = std::string(name).starts_with("warp");
  bool is_first = false;
  {
    const std::lock_guard lock(state().mutex);
    is_first = state().launched.insert(name).second;
    for (const auto& [index, memory] : state().arguments[kernel]) {
      if (!state().imports.contains(memory)) continue;
      require(state().imports[memory].mappings == 0, "a kernel does not read a buffer that is mapped for writing");
      state().launches_on_imports += is_warp ? 1 : 0;
    }
  }
  if (is_first && mode() == "slow") {
    std::thread([gate = block(queue)] {
      std::this_thread::sleep_for(std::chrono::milliseconds(2200));
      clSetUserEventStatus(gate, CL_COMPLETE);
    }).detach();
  }
  const size_t half = local != nullptr ? (*global / *local + 1) / 2 * *local : 0;
  if (is_warp && is_triggered()) {
    if (mode() == "fail") return CL_OUT_OF_RESOURCES;
    if (mode() == "crash") std::_Exit(99);
    if (mode() == "abort") return pretend(queue, event, CL_OUT_OF_RESOURCES);
    if (mode() == "skip") return pretend(queue, event, CL_COMPLETE);
    if (mode() == "halve") global = &half;
    if (mode() == "hang") block(queue);
  }
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}
