#include "msgs/internal/wait.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "common/error.h"

namespace camwarp {

bool Deadline::wait(int fd, Timeout at_most) const {
  const Timeout time = std::min(left(), at_most);
  pollfd request{.fd = fd, .events = POLLIN};
  return time.count() > 0 && ::poll(&request, 1, static_cast<int>(time.count())) >= 0;
}

Readiness::Readiness() : epoll_(::epoll_create1(EPOLL_CLOEXEC)), flag_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!epoll_ || !flag_) throw_errno("cannot make a descriptor to wait on");
  watch(flag_.get());
}

void Readiness::watch(int fd) {
  epoll_event event{.events = EPOLLIN};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) throw_errno("cannot watch a descriptor");
}

void Readiness::unwatch(int fd) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Readiness::set_raised(bool raised) {
  if (raised == raised_) return;
  eventfd_t value = 1;
  if ((raised ? ::eventfd_write(flag_.get(), value) : ::eventfd_read(flag_.get(), &value)) == 0) raised_ = raised;
}

}  // namespace camwarp
