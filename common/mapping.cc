#include "common/mapping.h"

#include <sys/mman.h>

#include "common/error.h"

namespace camwarp {
namespace {

std::span<uint8_t> map(int fd, size_t size, int protection, int flags, off_t offset = 0) {
  void* address = ::mmap(nullptr, size, protection, flags, fd, offset);
  if (address == MAP_FAILED) throw_errno("cannot map memory");
  return {static_cast<uint8_t*>(address), size};
}

}  // namespace

Mapping::Mapping(int fd, size_t size, Access access, off_t offset)
    : bytes_(map(fd, size, access == Access::kReadWrite ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, offset)) {}

Mapping::Mapping(size_t size) : bytes_(map(-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS)) {}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace camwarp
