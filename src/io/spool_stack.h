#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "io/spool.h"
#include "model/bytes.h"

namespace tc {

/// Entries of a header and some bytes, of which the newest can be taken back. It spills as a Spool does.
template <class Header>
class SpoolStack {
 public:
  struct Top : Header {
    /// Of its whole record.
    std::uint32_t record_bytes = 0;
  };

  /// `budget` must outlive it.
  explicit SpoolStack(SpoolBudget& budget) : spool_(budget) {}

  [[nodiscard]] bool empty() const { return spool_.size() == 0; }
  void clear() { spool_.truncate(0); }

  /// The bytes are given in parts. A record has its size at both ends.
  void push(const Header& header, std::string_view first, std::string_view second = {}) {
    const auto size = static_cast<std::uint32_t>(kFrameBytes + first.size() + second.size());
    spool_.append({bytes_of(size), first, second, bytes_of(header), bytes_of(size)});
  }

  [[nodiscard]] std::optional<Top> top() const {
    if (empty()) return std::nullopt;
    std::array<char, kTrailerBytes> bytes{};
    spool_.read(spool_.size() - bytes.size(), bytes);
    const std::string_view trailer(bytes.data(), bytes.size());
    return Top{from_bytes<Header>(trailer), from_bytes<std::uint32_t>(trailer.substr(sizeof(Header)))};
  }

  [[nodiscard]] std::string bytes(const Top& top) const {
    std::string bytes(top.record_bytes - kFrameBytes, '\0');
    spool_.read(spool_.size() - top.record_bytes + kSizeBytes, bytes);
    return bytes;
  }

  void pop(const Top& top) { spool_.truncate(spool_.size() - top.record_bytes); }

  /// Calls `visit(header, bytes)` for each, the oldest first. Afterwards it must be cleared.
  template <class Visit>
  void consume(Visit visit) {
    const auto visit_run = [&](std::string_view run) {
      while (!run.empty()) {
        const auto size = from_bytes<std::uint32_t>(run);
        visit(from_bytes<Header>(run.substr(size - kTrailerBytes)),
              run.substr(kSizeBytes, size - kFrameBytes));
        run.remove_prefix(size);
      }
    };
    // That keeps the buffer for the next use.
    if (const std::optional<std::string_view> all = spool_.contiguous()) return visit_run(*all);
    spool_.drain(visit_run);
  }

 private:
  static constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
  static constexpr std::size_t kTrailerBytes = sizeof(Header) + kSizeBytes;
  static constexpr std::size_t kFrameBytes = kSizeBytes + kTrailerBytes;

  Spool spool_;
};

}  // namespace tc
