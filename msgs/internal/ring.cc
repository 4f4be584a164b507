#include "msgs/internal/ring.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/error.h"

namespace camwarp {
namespace {

static_assert(std::atomic<uint64_t>::is_always_lock_free, "stamps are shared between processes");

constexpr size_t kMaxSlotBytes = size_t{4} << 30;

struct alignas(cmsghdr) FdPassing {
  char space[CMSG_SPACE((kMaxSlots + 1) * sizeof(int))]{};
};

bool sync_dma_buf(int fd, uint64_t flags) {
  dma_buf_sync request{.flags = flags};
  while (fd >= 0 && ::ioctl(fd, DMA_BUF_IOCTL_SYNC, &request) != 0) {
    if (errno != EINTR && errno != EAGAIN) return false;
  }
  return true;
}

// Non-temporal stores, which memcpy uses for large blocks, pass ordinary fences on x86.
void fence_all_stores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
  std::atomic_thread_fence(std::memory_order_release);
}

size_t whole_pages(size_t bytes) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

// Maps it for writing, then seals it so that no other mapping can be.
Mapping new_sealed_memory(size_t bytes, std::vector<UniqueFd>& fds) {
  const int fd = fds.emplace_back(::memfd_create("camwarp", MFD_CLOEXEC | MFD_ALLOW_SEALING)).get();
  if (fd < 0 || ::ftruncate(fd, static_cast<off_t>(bytes)) != 0) throw_errno("cannot make shared memory");
  Mapping memory(fd, bytes, Mapping::Access::kReadWrite);
  ::fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);  // Linux before 5.1 does not have it.
  if (::fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) throw_errno("cannot seal memory");
  return memory;
}

struct Memory {
  size_t bytes = 0;
  bool is_dma_buf = false;
};

// Touching a mapping past the end of its file raises SIGBUS, so we map only what cannot shrink.
Memory inspect(int fd, std::string_view what) {
  struct statfs system{};
  struct stat file{};
  if (::fstatfs(fd, &system) != 0) refuse("the ring's {} is not an open descriptor", what);
  // Before Linux 5.3 a dma-buf has no file system of its own; only it answers this ioctl, though.
  if (system.f_type == DMA_BUF_MAGIC ||
      (system.f_type == ANON_INODE_FS_MAGIC && sync_dma_buf(fd, DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ))) {
    return {static_cast<size_t>(std::max<off_t>(0, ::lseek(fd, 0, SEEK_END))), true};
  }
  const int seals = ::fcntl(fd, F_GET_SEALS);
  if (system.f_type != TMPFS_MAGIC || seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(fd, &file) != 0) {
    refuse("the ring's {} is not sealed against shrinking (F_SEAL_SHRINK) and is no dma-buf", what);
  }
  return {static_cast<size_t>(file.st_size), false};
}

Memory inspect(int fd, std::string_view what, size_t least_bytes) {
  const Memory memory = inspect(fd, what);
  if (memory.bytes < least_bytes) refuse("the ring's {} has {} bytes but needs {}", what, memory.bytes, least_bytes);
  return memory;
}

void check_limits(int64_t slot_count, size_t slot_bytes) {
  if (slot_count < 2 || slot_count > kMaxSlots) refuse("a ring must have 2 to {} slots, not {}", kMaxSlots, slot_count);
  if (slot_bytes < 1 || slot_bytes > kMaxSlotBytes) {
    refuse("a ring's slots must have 1 to {} bytes, not {}", kMaxSlotBytes, slot_bytes);
  }
}

}  // namespace

DmaBufRead::DmaBufRead(int dma_buf_fd) : fd_(dma_buf_fd) { sync_dma_buf(fd_, DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ); }
DmaBufRead::~DmaBufRead() { sync_dma_buf(fd_, DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ); }
void begin_dma_buf_write(int fd) { sync_dma_buf(fd, DMA_BUF_SYNC_START | DMA_BUF_SYNC_WRITE); }
void end_dma_buf_write(int fd) { sync_dma_buf(fd, DMA_BUF_SYNC_END | DMA_BUF_SYNC_WRITE); }

Ring::Ring(uint64_t id, int slot_count, size_t least_slot_bytes, std::span<const int> own_slots) {
  check_limits(slot_count, least_slot_bytes);
  size_t slot_bytes = own_slots.empty() ? whole_pages(least_slot_bytes) : kMaxSlotBytes;
  for (const int fd : own_slots) slot_bytes = std::min(slot_bytes, inspect(fd, "slot", least_slot_bytes).bytes);
  description_ = {.id = id, .slot_count = static_cast<uint32_t>(slot_count), .slot_bytes = slot_bytes};

  control_ = new_sealed_memory(whole_pages(slot_count * sizeof(uint64_t)), fds_);
  for (int i = 0; own_slots.empty() && i < slot_count; ++i) slots_.push_back({new_sealed_memory(slot_bytes, fds_)});
  for (const int own : own_slots) {
    const int fd = fds_.emplace_back(::fcntl(own, F_DUPFD_CLOEXEC, 0)).get();
    if (fd < 0) throw_errno("cannot duplicate a slot's descriptor");
    // V4L2 exports its buffers read-only unless asked otherwise. Only hardware fills those.
    const bool writable = (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
    slots_.push_back({.memory = writable ? Mapping(fd, slot_bytes, Mapping::Access::kReadWrite) : Mapping(),
                      .dma_buf_fd = inspect(fd, "slot").is_dma_buf ? fd : -1});
  }
}

Ring::Ring(const RingDescription& description, std::vector<UniqueFd> fds) : description_(description) {
  if (description.version != kRingVersion) {
    refuse("the ring is of version {}, and this program knows {}", description.version, kRingVersion);
  }
  check_limits(description.slot_count, description.slot_bytes);
  if (fds.size() != description.slot_count + 1) {
    refuse("a ring of {} slots came with {} descriptors", description.slot_count, fds.size());
  }
  const size_t control_bytes = description.slot_count * sizeof(uint64_t);
  if (inspect(fds[0].get(), "control block", control_bytes).is_dma_buf) refuse("the ring's control block is a dma-buf");
  control_ = Mapping(fds[0].get(), control_bytes, Mapping::Access::kReadOnly);
  for (UniqueFd& fd : std::span(fds).subspan(1)) {
    const bool is_dma_buf = inspect(fd.get(), "slot", description.slot_bytes).is_dma_buf;
    slots_.push_back({Mapping(fd.get(), description.slot_bytes, Mapping::Access::kReadOnly), new_buffer_id(),
                      is_dma_buf ? fd.get() : -1});
    if (is_dma_buf) fds_.push_back(std::move(fd));
  }
}

void Ring::withdraw(size_t slot) {
  stamps()[slot].store(0, std::memory_order_relaxed);
  fence_all_stores();
}

void Ring::stamp(size_t slot, uint64_t sequence) {
  fence_all_stores();
  stamps()[slot].store(sequence, std::memory_order_release);
}

FrameBuffer Ring::view(const std::shared_ptr<const Ring>& ring, size_t slot, uint64_t sequence) {
  const Slot& found = ring->slots_[slot];
  return {found.memory.bytes(), found.buffer_id, found.dma_buf_fd, &ring->stamps()[slot], sequence, ring};
}

uint64_t Ring::newest_sequence() const {
  uint64_t newest = 0;
  for (size_t i = 0; i < slots_.size(); ++i) newest = std::max(newest, stamps()[i].load(std::memory_order_relaxed));
  return newest;
}

RingServer::RingServer(const Ring& ring, std::string path)
    : ring_(ring),
      description_(serialize(ring.description(), scratch_)),
      file_(std::move(path)),
      listener_(file_.listen(SOCK_SEQPACKET)),
      stop_(::eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) throw_errno("cannot serve the ring");
  // A small stack, since the daemon may lock its memory; no signals, since they are meant for the caller's threads.
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, 256 << 10);
  sigset_t all, before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto body = [](void* self) -> void* {
    static_cast<const RingServer*>(self)->run();
    return nullptr;
  };
  const int failure = ::pthread_create(&thread_, &attributes, body, this);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::pthread_attr_destroy(&attributes);
  errno = failure;
  if (failure != 0) throw_errno("cannot start the thread that serves the ring");
}

RingServer::~RingServer() {
  if (maker_ != ::getpid()) return;  // A forked child must not stop its parent's thread.
  ::eventfd_write(stop_.get(), 1);
  ::pthread_join(thread_, nullptr);
}

void RingServer::run() const {
  FdPassing control;
  iovec text{const_cast<uint8_t*>(description_.data()), description_.size()};
  const size_t fd_bytes = ring_.fds().size() * sizeof(int);
  msghdr answer{
      .msg_iov = &text, .msg_iovlen = 1, .msg_control = control.space, .msg_controllen = CMSG_SPACE(fd_bytes)};
  cmsghdr* rights = CMSG_FIRSTHDR(&answer);
  *rights = {.cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  for (size_t i = 0; i < ring_.fds().size(); ++i) {
    const int fd = ring_.fds()[i].get();
    std::memcpy(CMSG_DATA(rights) + i * sizeof fd, &fd, sizeof fd);
  }

  pollfd watched[] = {{.fd = stop_.get(), .events = POLLIN}, {.fd = listener_.get(), .events = POLLIN}};
  while (::poll(watched, 2, -1) < 0 || watched[0].revents == 0) {
    if (const UniqueFd peer(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); peer) {
      ::sendmsg(peer.get(), &answer, MSG_DONTWAIT | MSG_NOSIGNAL);  // On failure the peer sees the end, and asks again.
    } else if (errno != EAGAIN) {
      constexpr useconds_t kPauseUs = 10'000;  // Out of descriptors: the listener stays readable.
      ::usleep(kPauseUs);
    }
  }
}

std::shared_ptr<const Ring> receive_ring(int connection) {
  FdPassing control;
  std::array<uint8_t, 1024> bytes;
  iovec text{bytes.data(), bytes.size()};
  msghdr answer{
      .msg_iov = &text, .msg_iovlen = 1, .msg_control = control.space, .msg_controllen = sizeof control.space};
  const ssize_t count = ::recvmsg(connection, &answer, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return nullptr;
  if (count < 0) throw_errno("cannot receive the ring");

  std::vector<UniqueFd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&answer); part != nullptr; part = CMSG_NXTHDR(&answer, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = 0; CMSG_LEN(offset + sizeof(int)) <= part->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + offset, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  if (count == 0) refuse("the publisher went away before it sent its ring");
  if ((answer.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) {
    refuse("the ring came cut short: it has too many slots, or this process has too many files open");
  }
  Words scratch;
  RingDescription description;
  parse(std::span(bytes).first(static_cast<size_t>(count)), scratch, description);
  return std::make_shared<const Ring>(description, std::move(fds));
}

}  // namespace camwarp
