#include "io/buckets.h"

#include "io/side_by_side.h"
#include "model/bytes.h"

namespace tc {
namespace {

/// For each bucket. All of a writer's together stay in the CPU's cache.
constexpr std::size_t kWrittenBytes = 2 * kKiB;
constexpr std::uint64_t kLargestGroupBytes = 16 * kMiB;

struct Header {
  std::uint32_t size;
  std::uint32_t hash;
};

template <class Visit>
void drain_entries(Spool& spool, Visit visit) {
  spool.drain([&](std::string_view records) {
    while (!records.empty()) {
      const auto header = from_bytes<Header>(records);
      visit(header.hash, records.substr(sizeof header, header.size - sizeof header));
      records.remove_prefix(header.size);
    }
  });
}

}  // namespace

Buckets::Buckets(SpoolBudget& budget, unsigned byte) : budget_(budget), byte_(byte) {
  while (buckets_.size() < kBuckets) buckets_.emplace_back(budget);
}

void Buckets::Writer::add(std::uint32_t hash, std::string_view entry) {
  const std::size_t bucket = (hash >> (8 * buckets_.byte_)) % kBuckets;
  const Header header{.size = static_cast<std::uint32_t>(sizeof header + entry.size()), .hash = hash};
  std::string& entries = entries_[bucket];
  if (entries.size() + header.size > kWrittenBytes) flush(bucket);
  if (entries.empty()) entries.reserve(kWrittenBytes);
  entries.append(bytes_of(header)).append(entry);
}

void Buckets::Writer::flush(std::size_t bucket) {
  if (entries_[bucket].empty()) return;
  const std::scoped_lock lock(buckets_.buckets_[bucket].mutex);
  buckets_.buckets_[bucket].entries.append({entries_[bucket]});
  entries_[bucket].clear();
}

void Buckets::Writer::flush() {
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) flush(bucket);
}

void Buckets::drain(std::size_t threads, const std::function<void(const Group&)>& work) {
  side_by_side(kBuckets, threads, [&](std::size_t at) {
    Spool& entries = buckets_[at].entries;
    if (entries.size() > kLargestGroupBytes && byte_ + 1 < sizeof(Header::hash)) {
      Buckets finer(budget_, byte_ + 1);
      Writer writer(finer);
      drain_entries(entries, [&](std::uint32_t hash, std::string_view entry) { writer.add(hash, entry); });
      writer.flush();
      finer.drain(1, work);
    } else if (entries.size() > 0) {
      work([&](const std::function<void(std::string_view)>& visit) {
        drain_entries(entries, [&](std::uint32_t /*hash*/, std::string_view entry) { visit(entry); });
      });
    }
  });
}

}  // namespace tc
