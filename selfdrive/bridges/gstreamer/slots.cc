#include "selfdrive/bridges/gstreamer/slots.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/error.h"

namespace camwarp {
namespace {

// Enough to copy a frame while the two before it are still being read.
constexpr int kNeverLent = 3;

}  // namespace

Slots::Slots(int count, size_t slot_bytes) : taken_(static_cast<size_t>(count)) {
  for (int slot = 0; slot < count; ++slot) {
    const int fd = fds_.emplace_back(::memfd_create("camwarp", MFD_CLOEXEC | MFD_ALLOW_SEALING)).get();
    if (fd < 0 || ::ftruncate(fd, static_cast<off_t>(slot_bytes)) != 0 ||
        ::fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
      throw_errno("cannot make shared memory");
    }
    memory_.emplace_back(fd, slot_bytes, Mapping::Access::kReadWrite);
  }
}

std::optional<int> Slots::slot_at(const void* address) const {
  for (int slot = 0; slot < count(); ++slot) {
    if (bytes(slot).data() == address) return slot;
  }
  return std::nullopt;
}

std::vector<int> Slots::fds() const {
  std::vector<int> numbers;
  numbers.reserve(fds_.size());
  for (const UniqueFd& fd : fds_) numbers.push_back(fd.get());
  return numbers;
}

void Slots::seal() const {
  for (const UniqueFd& fd : fds_) {
    ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);  // Linux before 5.1 does not have it.
    ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SEAL);
  }
}

std::optional<int> Slots::take() {
  for (int slot = 0; slot < count(); ++slot) {
    if (!taken_[static_cast<size_t>(slot)].exchange(true)) return slot;
  }
  return std::nullopt;
}

void Slots::free(int slot) { taken_[static_cast<size_t>(slot)] = false; }

std::optional<int> Slots::lend() {
  const std::optional<int> slot = ++loans_ <= count() - kNeverLent ? take() : std::nullopt;
  if (!slot) --loans_;
  return slot;
}

void Slots::end_loan(int slot) {
  free(slot);
  --loans_;
}

}  // namespace camwarp
