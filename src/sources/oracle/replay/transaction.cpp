#include "sources/oracle/replay/transaction.h"

#include <algorithm>

namespace tc::oracle {
namespace {

constexpr std::size_t kTrailerBytes = sizeof(Entry::size);

}  // namespace

void Transaction::reset() {
  entries_.truncate(0);
  logs_.clear();
  has_begun = has_inserts = has_other_changes = has_dictionary_changes = false;
  cursor.reset();
  fragments.clear();
  statements.clear();
  troubles.clear();
  if (!loaded.empty()) loaded = {};
}

void Transaction::push(Entry entry, std::string_view first, std::string_view second) {
  entry.first_size = static_cast<std::uint32_t>(first.size());
  entry.size = static_cast<std::uint32_t>(sizeof entry + first.size() + second.size() + kTrailerBytes);
  entries_.append({bytes_of(entry), first, second, bytes_of(entry.size)});
}

std::optional<Entry> Transaction::top() const {
  if (entries_.size() == 0) return std::nullopt;
  std::array<char, sizeof(Entry)> bytes{};
  const std::string_view view(bytes.data(), bytes.size());
  entries_.read(entries_.size() - kTrailerBytes, std::span(bytes).first(kTrailerBytes));
  entries_.read(entries_.size() - from_bytes<std::uint32_t>(view), bytes);
  return from_bytes<Entry>(view);
}

std::string Transaction::read_bytes(const Entry& top) const {
  std::string bytes(top.size - sizeof top - kTrailerBytes, '\0');
  entries_.read(entries_.size() - top.size + sizeof top, bytes);
  return bytes;
}

void Transaction::for_each(OnEntry visit) {
  const auto visit_run = [&](std::string_view run) {
    while (!run.empty()) {
      const auto entry = from_bytes<Entry>(run);
      const std::string_view bytes = run.substr(sizeof entry, entry.size - sizeof entry - kTrailerBytes);
      visit(entry, bytes.substr(0, entry.first_size), bytes.substr(entry.first_size));
      run.remove_prefix(entry.size);
    }
  };
  // That keeps the buffer for the next transaction.
  if (const std::optional<std::string_view> all = entries_.contiguous()) return visit_run(*all);
  entries_.drain(visit_run);
}

Spot Transaction::spot_of(const Record& record) {
  const PlacedWrite& write = record.write;
  if (logs_.empty() || logs_.back().path != write.path)
    logs_.push_back({.path = write.path, .place = write.place, .dialect = write.write.dialect()});
  return {.log = static_cast<std::uint32_t>(logs_.size() - 1), .block = record.block()};
}

void Transaction::add(Trouble trouble) {
  if (!std::ranges::contains(troubles, trouble.object, &Trouble::object))
    troubles.push_back(std::move(trouble));
}

Error Transaction::error_of(const Trouble& trouble) const {
  const Log& log = logs_[trouble.spot.log];
  return damaged_log(*log.path, static_cast<Thread>(log.place.thread), log.place.sequence, trouble.spot.block,
                     trouble.what);
}

}  // namespace tc::oracle
