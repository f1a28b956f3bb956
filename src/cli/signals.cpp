#include "cli/signals.h"

#include <csignal>
#include <cstdlib>
#include <thread>

namespace tc {

std::stop_token stop_on_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const std::stop_source source;
  std::thread([signals, source = source]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    source.request_stop();
    sigwait(&signals, &signal);
    std::_Exit(EXIT_FAILURE);
  }).detach();
  return source.get_token();
}

}  // namespace tc
