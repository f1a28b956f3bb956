#include "targets/lake/lease.h"

#include <nlohmann/json.hpp>

#include "io/deadline.h"
#include "io/log.h"
#include "io/side_by_side.h"
#include "targets/lake/state.h"

namespace tc::lake {

using Json = nlohmann::json;

namespace {

constexpr Duration kLongestSilence = 15s;
constexpr Duration kLongestRelease = 2s;

Journal owners(ObjectStore& store, const Options& options) {
  return {store, options.state_folder() + "owner/"};
}

bool is_latest(Journal& journal, std::int64_t epoch) {
  const std::vector<std::int64_t> epochs = journal.numbers();
  return !epochs.empty() && epochs.back() == epoch;
}

bool has_ended(const Json& entry) {
  return entry.is_object() &&
         (entry.at("process").get<std::string>().empty() || ProcessMark::is_gone(entry.at("process")));
}

}  // namespace

Lease::Lease(const Options& options, const std::stop_token& stop)
    : options_(options), store_(options.open_store(stop)), journal_(owners(*store_, options)) {}

std::unique_ptr<Lease> Lease::try_take(const Options& options, const std::stop_token& stop, Watch& watch) {
  auto lease = std::make_unique<Lease>(options, stop);
  const std::vector<std::int64_t> epochs = lease->journal_.numbers();
  if (!epochs.empty()) {
    const Json entry = lease->journal_.read(epochs.back());
    if (entry.is_null() || entry.dump() != watch.entry)
      watch = {.entry = entry.dump(), .since = Clock::now()};
    lease->follows_silent_owner_ = !has_ended(entry);
    if (lease->follows_silent_owner_ && Clock::now() - watch.since < kLongestSilence) return nullptr;
  }
  // A first epoch from the clock is above those of a pipeline of the same name that was dropped.
  const std::int64_t epoch = epochs.empty() ? now_ms() : epochs.back() + 1;
  const Json own{{"process", lease->mark_.text()}};
  const bool is_taken = epochs.empty() ? lease->journal_.add_first(epoch, own)
                                       : lease->journal_.add(epoch, own, /*replaces_earlier=*/true);
  if (!is_taken) return nullptr;
  lease->epoch_ = epoch;
  return lease;
}

bool Lease::is_held(ObjectStore& store, const Options& options) {
  Journal journal = owners(store, options);
  const std::vector<std::int64_t> epochs = journal.numbers();
  return !epochs.empty() && !has_ended(journal.read(epochs.back()));
}

void Lease::renew() {
  if (!is_latest(journal_, epoch_)) throw overtaken("itself in as the pipeline's owner");
  journal_.overwrite(epoch_, {{"process", mark_.text()}});
}

Lease::~Lease() {
  if (epoch_ == 0) return;
  try {
    const Deadline deadline(kLongestRelease);
    const std::unique_ptr<ObjectStore> store = options_.open_store(deadline.token());
    Journal journal = owners(*store, options_);
    bool is_ours = false;
    bool has_state = false;
    side_by_side(store->requests_at_once(), {[&] { is_ours = is_latest(journal, epoch_); },
                                             [&] { has_state = LakeState::is_stored(*store, options_); }});
    if (!is_ours) return;
    if (has_state) {
      journal.overwrite(epoch_, {{"process", ""}});
      return;
    }
    // A pipeline that was refused or dropped leaves nothing behind.
    journal.clear();
    store->remove(options_.state_folder());
    store->remove(options_.shared_folder() + "_twincommit/");
  } catch (const std::exception&) {
    log::info(
        "The pipeline could not be handed over, so an instance on another machine will wait 15 s for it.");
  }
}

}  // namespace tc::lake
