#include "sources/oracle/log/merger.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace tc::oracle {

Position Record::position() const {
  const Place& place = write.place;
  return {.high = ref.scn,
          .low = std::uint64_t{place.thread} << 32U | place.sequence,
          .tie = std::uint64_t{place.block} << 32U |
                 static_cast<std::uint64_t>(&ref - write.write.records().data())};
}

Error Record::damaged(std::string_view what) const {
  return damaged_log(*write.path, static_cast<Thread>(write.place.thread), write.place.sequence, block(),
                     what);
}

Merger::Merger(LogFinder& finder, const LogRules& rules, std::span<const Place> from, Scn done_scn)
    : finder_(finder), rules_(rules), done_scn_(done_scn) {
  for (const Place& place : from) lanes_.push_back({.reader = {finder_, rules_, place}, .first = place});
  survey();
}

void Merger::survey() {
  const Survey survey = finder_.survey();
  surveyed_ = survey.scn;
  for (const ThreadState& state : survey.threads) {
    const auto known =
        std::ranges::find(lanes_, state.thread, [](const Lane& lane) { return lane.first.thread; });
    if (known == lanes_.end()) {
      add_lane(state);
    } else {
      known->state = state;
      // Its end is then taken for final, and what was read ahead may be from before its last writes.
      if (state.is_closed) known->reader.forget_read_ahead();
    }
  }
}

void Merger::add_lane(const ThreadState& state) {
  const Scn done = std::max(done_scn_, bound_);
  // Of files, nothing tells that a thread exists before its first log arrives.
  if (surveyed_ == kNoScn && state.first_scn < done) {
    throw Gap(
        std::format("The logs of thread {} start at SCN {}, but came only after the other threads had been "
                    "applied up to {}.",
                    state.thread, state.first_scn, done),
        "Put the first logs of all threads in place, and run `twincommit resync --all`.");
  }
  const Place place{.thread = state.thread, .sequence = finder_.sequence_at(state.thread, done)};
  lanes_.push_back({.reader = {finder_, rules_, place}, .first = place, .state = state});
  cursor_.reset();
}

bool Merger::advance(absl::FunctionRef<void(const Record&)> visit) {
  const Scn before = bound_;
  bool has_read = false;
  if (Lane& lane = *std::ranges::min_element(lanes_, {}, &Lane::bound); lane.bound() <= horizon()) {
    const Scn bound = lane.bound();
    if (spare_.empty()) spare_.emplace_back();
    has_read = read(lane);
    if (!has_read) {
      take_promise(lane);
    } else if (!spare_.front().write.records().empty()) {
      lane.writes.splice(lane.writes.end(), spare_, spare_.begin());
    }
    has_read = has_read || lane.bound() > bound;
    if (lane.writes.empty()) cursor_.reset();
  }
  const Scn lowest = std::min(std::ranges::min_element(lanes_, {}, &Lane::bound)->bound(), horizon());
  // A thread's own writes are in order.
  release(lanes_.size() == 1 ? horizon() : lowest, visit);
  bound_ = std::max(bound_, lowest);
  return has_read || bound_ > before;
}

bool Merger::read(Lane& lane) {
  const ThreadState& state = lane.state;
  const bool ended_before = state.is_closed && state.last_scn != 0 && state.last_scn < done_scn_;
  if (lane.is_retired) {
    if (ended_before) return false;
    lane.is_retired = false;
    lane.reader.move_to(
        {.thread = state.thread, .sequence = finder_.sequence_at(state.thread, lane.promised)});
  }
  const bool has_read =
      lane.reader.read(spare_.front(), state.sequence, lanes_.size() > 1, /*may_be_gone=*/ended_before);
  lane.is_retired = !has_read && ended_before && !lane.reader.is_at_end();
  return has_read;
}

void Merger::take_promise(Lane& lane) const {
  const Place& place = lane.reader.place();
  const ThreadState& state = lane.state;
  if (!lane.reader.is_at_end() && !lane.is_retired) return;
  if (lane.is_retired || (state.is_closed && place.sequence >= state.sequence)) {
    lane.promised = std::max(lane.promised, horizon());
  } else if (state.last_sequence != 0 &&
             std::pair(place.sequence, place.block) >= std::pair(state.last_sequence, state.last_block)) {
    lane.promised = std::max(lane.promised, state.last_scn);
  }
}

void Merger::release(Scn below, absl::FunctionRef<void(const Record&)> visit) {
  const auto order = [](const Lane& lane) {
    return std::pair(lane.writes.empty() ? kNoScn : lane.writes.front().write.records()[lane.next].scn,
                     lane.first.thread);
  };
  while (true) {
    Lane& lane = lanes_.size() == 1 ? lanes_.front() : *std::ranges::min_element(lanes_, {}, order);
    if (order(lane).first >= below) return;
    const PlacedWrite& write = lane.writes.front();
    visit({.write = write, .ref = write.write.records()[lane.next++]});
    if (lane.next < write.write.records().size()) continue;
    lane.next = 0;
    spare_.splice(spare_.begin(), lane.writes, lane.writes.begin());
    if (spare_.size() > lanes_.size()) spare_.pop_back();
    cursor_.reset();
  }
}

Thread Merger::laggard() const {
  const auto [lowest, highest] = std::ranges::minmax_element(lanes_, {}, &Lane::bound);
  const bool holds_back = std::ranges::any_of(lanes_, [&](const Lane& lane) {
    return &lane != &*lowest && (!lane.writes.empty() || lane.reader.place().sequence <= lane.state.sequence);
  });
  return holds_back && lowest != highest ? static_cast<Thread>(lowest->first.thread) : 0;
}

bool Merger::needs_survey() const {
  return std::ranges::any_of(
      lanes_, [&](const Lane& lane) { return !lane.writes.empty() || lane.reader.bound() > horizon(); });
}

std::vector<Place> Merger::places() const {
  return lanes_ | std::views::transform(&Lane::place) | std::ranges::to<std::vector>();
}

const Cursor& Merger::cursor() {
  if (cursor_) return cursor_;
  std::string bytes;
  for (const Lane& lane : lanes_) bytes += bytes_of(lane.place());
  return cursor_ = std::make_shared<const std::string>(std::move(bytes));
}

void Merger::append_places(const Cursor& cursor, std::string& to) const {
  to += *cursor;
  for (const Lane& lane : lanes_ | std::views::drop(cursor->size() / sizeof(Place)))
    to += bytes_of(lane.first);
}

void Merger::append_unread_places(std::string& to) const {
  for (const Lane& lane : lanes_) {
    const auto unread = std::next(lane.writes.begin(), lane.next > 0 ? 1 : 0);
    Place place = unread == lane.writes.end() ? lane.reader.place() : unread->place;
    // Its logs do not matter, even if they come back.
    if (lane.is_retired) place.sequence = lane.state.sequence + 1;
    to += bytes_of(place);
  }
}

}  // namespace tc::oracle
