#include "io/buckets.h"

#include "io/side_by_side.h"
#include "model/bytes.h"

namespace tc {
namespace {

constexpr std::size_t kBuckets = 256;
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

void Buckets::add(std::uint32_t hash, std::string_view head, std::string_view tail) {
  const Header header{.size = static_cast<std::uint32_t>(sizeof header + head.size() + tail.size()),
                      .hash = hash};
  Bucket& bucket = buckets_[(hash >> (8 * byte_)) % kBuckets];
  const std::scoped_lock lock(bucket.mutex);
  bucket.entries.append({bytes_of(header), head, tail});
}

void Buckets::drain(std::size_t threads, const std::function<void(const Group&)>& work) {
  side_by_side(kBuckets, threads, [&](std::size_t at) {
    Spool& entries = buckets_[at].entries;
    if (entries.size() > kLargestGroupBytes && byte_ + 1 < sizeof(Header::hash)) {
      Buckets finer(budget_, byte_ + 1);
      drain_entries(entries, [&](std::uint32_t hash, std::string_view entry) { finer.add(hash, entry); });
      finer.drain(1, work);
    } else if (entries.size() > 0) {
      work([&](const std::function<void(std::string_view)>& visit) {
        drain_entries(entries, [&](std::uint32_t /*hash*/, std::string_view entry) { visit(entry); });
      });
    }
  });
}

}  // namespace tc
