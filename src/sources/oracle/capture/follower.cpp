#include "sources/oracle/capture/follower.h"

#include <format>

#include "io/log.h"
#include "sources/oracle/decode/position.h"

namespace tc::oracle {
namespace {

constexpr Duration kShortestRest = 2ms;
constexpr Duration kLongestRest = 50ms;

}  // namespace

void warn_of_laggard(Thread thread, Scn reach) {
  if (thread == 0) return;
  log::warning(std::format("Changes from SCN {} on are held back, as the logs of thread {} reach no further.",
                           reach, thread),
               {.fix = "Supply its next log. For an idle instance, set ARCHIVE_LAG_TARGET or run ALTER "
                       "SYSTEM ARCHIVE LOG CURRENT."});
}

void follow_logs(Replayer& replayer, Merger& merger, LogSink& sink, const std::atomic<Scn>& awaited,
                 const std::function<void()>& on_idle, const std::stop_token& stop) {
  Interval survey(500ms);
  Interval progress(2s);
  Interval stuck(1min);
  bool is_surveyed = true;
  Scn bound = 0;
  for (int rests = 0;;) {
    if (stop.stop_requested()) throw Stopped();
    const bool has_advanced = replayer.advance();
    const bool is_awaited =
        scn_of(replayer.position()) <= awaited && replayer.position() < position_after(awaited);
    const bool ends_wait = is_awaited && merger.bound() > awaited;
    if (ends_wait || progress.due()) {
      replayer.report_progress();
      if (has_advanced) sink.pause(/*caught_up=*/false);
    }
    if (has_advanced) {
      rests = 0;
      is_surveyed = false;
      continue;
    }
    if (std::exchange(bound, merger.bound()) != merger.bound()) stuck.restart();
    if (stuck.due()) warn_of_laggard(merger.laggard(), merger.bound());
    // What is held may only wait for the server's word.
    if (is_surveyed || !merger.needs_survey()) {
      sink.pause(/*caught_up=*/true);
      sleep_for(backoff(++rests, kShortestRest, kLongestRest), stop);
    }
    is_surveyed = true;
    if (!survey.due() && !merger.needs_survey() && !is_awaited) continue;
    merger.survey();
    on_idle();
  }
}

void read_logs(Replayer& replayer, Merger& merger, Scn end, const std::stop_token& stop) {
  Interval stuck(1min);
  while (merger.bound() <= end) {
    if (stop.stop_requested()) throw Stopped();
    if (replayer.advance()) continue;
    // An online log may have been overwritten meanwhile.
    merger.survey();
    if (replayer.advance()) continue;
    if (end == kNoScn) return warn_of_laggard(merger.laggard(), merger.bound());
    if (stuck.due()) warn_of_laggard(merger.laggard(), merger.bound());
    sleep_for(kLongestRest, stop);
  }
}

}  // namespace tc::oracle
