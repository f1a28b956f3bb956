#include "observe/history.h"

#include "observe/json.h"
#include "observe/report.h"

namespace tc {
namespace {

constexpr Duration kPeriod = 2s;
constexpr std::size_t kSamples = 15min / kPeriod;

}  // namespace

History::History(const Monitor& monitor)
    : thread_([this, &monitor](const std::stop_token& stop) {
        try {
          for (;; sleep_for(kPeriod, stop)) {
            const Sample sample = monitor.read([](const Status& status) {
              return Sample{.time_ms = now_ms(),
                            .lag_seconds = lag_seconds(status),
                            .log = status.log,
                            .counters = status.counters};
            });
            const std::scoped_lock lock(mutex_);
            if (samples_.size() == kSamples) samples_.pop_front();
            samples_.push_back(sample);
          }
        } catch (const Stopped&) {
          return;
        }
      }) {}

std::string History::json() const {
  Json samples = Json::array();
  const std::scoped_lock lock(mutex_);
  for (const Sample& sample : samples_) {
    samples.push_back({{"time_ms", sample.time_ms},
                       {"lag_seconds", or_null(sample.lag_seconds)},
                       {"lag_bytes", or_null(sample.log.lag_bytes)},
                       {"retained_log_bytes", or_null(sample.log.retained_bytes)},
                       {"changes", sample.counters.changes},
                       {"copied_rows", sample.counters.copied_rows}});
  }
  return dump({{"samples", std::move(samples)}});
}

}  // namespace tc
