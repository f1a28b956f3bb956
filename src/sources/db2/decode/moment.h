// DATE, TIME and TIMESTAMP, which are packed digits. All of this throws Malformed.
#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

namespace tc::db2 {

constexpr std::size_t kDateBytes = 4;
constexpr std::size_t kTimeBytes = 3;

void append_date(std::string_view stored, std::string& to);
/// As text, up to 24:00:00.
void append_time(std::string_view stored, std::string& to);
/// As a Kind::timestamp, or as its exact text for Kind::text.
void append_timestamp(std::string_view stored, Kind kind, bool is_key, std::string& to);

/// The `width` stored bytes for an ISO text, with any separators. A fraction may be short or missing.
[[nodiscard]] std::string packed_moment(std::string_view text, std::size_t width);

}  // namespace tc::db2
