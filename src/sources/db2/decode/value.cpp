#include "sources/db2/decode/value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "model/row.h"
#include "sources/db2/decode/code_page.h"
#include "sources/db2/decode/constant.h"
#include "sources/db2/decode/moment.h"
#include "sources/db2/decode/number.h"

namespace tc::db2 {
namespace {

template <class Float, class Bits>
void append_float(Bits bits, std::string& to) {
  require(std::isfinite(std::bit_cast<Float>(bits)), "a floating-point number is out of range");
  append_big_endian(to, bits);
}

template <class T>
T shown_number(std::string_view text) {
  std::string plain(absl::StripPrefix(text, "+"));
  // A client writes its territory's separator.
  std::ranges::replace(plain, ',', '.');
  const std::string_view digits = plain;
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  require(error == std::errc() && end == digits.end(), "a number is out of range");
  return value;
}

bool shown_boolean(std::string_view text) {
  if (text == "1" || absl::EqualsIgnoreCase(text, "TRUE")) return true;
  require(text == "0" || absl::EqualsIgnoreCase(text, "FALSE"), "a BOOLEAN is out of range");
  return false;
}

}  // namespace

void ValueDecoder::append(std::string_view stored, std::string& to) const {
  require(storage_ == Storage::fixed ? stored.size() == width_ : stored.size() <= most_bytes_,
          "a value has the wrong length for its type");
  switch (family_) {
    case Family::boolean:
      require(byte_at(stored, 0) <= 1, "a BOOLEAN is out of range");
      return to.push_back(stored.front());
    case Family::int16:
      return append_big_endian(to, order_.u16(stored, 0));
    case Family::int32:
      return append_big_endian(to, order_.u32(stored, 0));
    case Family::int64:
      return append_big_endian(to, order_.u64(stored, 0));
    case Family::float32:
      return append_float<float>(order_.u32(stored, 0), to);
    case Family::float64:
      return append_float<double>(order_.u64(stored, 0), to);
    case Family::decimal:
      return Number::of_packed(stored, shape_.precision, shape_.scale).append(to);
    case Family::decfloat:
      return append_number(Number::of_dense(stored, order_), to);
    case Family::date:
      return append_date(stored, to);
    case Family::time:
      return append_time(stored, to);
    case Family::timestamp:
      return append_timestamp(stored, kind_, is_key_, to);
    case Family::text:
      if (code_page_->append(stored, to)) return;
      to += Cell::kUndecodable;
      [[fallthrough]];
    case Family::binary:
      to += stored;
      return;
    case Family::none:
      malformed("a value has a type that cannot be decoded");
  }
}

void ValueDecoder::append_number(const Number& number, std::string& to) const {
  if (kind_ == Kind::text) return number.append_text(to);
  number.append(to);
}

void ValueDecoder::append_padded(std::string stored, std::string& to) const {
  while (storage_ == Storage::fixed && stored.size() < width_) stored += blank_;
  append(stored, to);
}

void ValueDecoder::append_system_default(std::string& to) const {
  if (family_ == Family::text || family_ == Family::binary) return append_padded("", to);
  // Dates and times have none, and do not read this.
  append_shown("0", to);
}

bool ValueDecoder::append_constant(std::string_view sql, std::string& to) const try {
  const std::optional<Constant> constant = Constant::parse(sql);
  const bool is_string = family_ == Family::text || family_ == Family::binary;
  if (!constant || constant->form == (is_string ? Constant::Form::bare : Constant::Form::bytes)) return false;
  std::string value;
  if (!is_string) {
    append_shown(constant->value, value);
  } else if (constant->form == Constant::Form::bytes) {
    append_padded(constant->value, value);
  } else if (family_ == Family::binary) {
    // Other characters are in the database's code page, which the column does not tell.
    if (!std::ranges::all_of(constant->value, absl::ascii_isascii)) return false;
    append_padded(constant->value, value);
  } else {
    const std::optional<std::string> stored = code_page_->encode(constant->value);
    if (!stored) return false;
    append_padded(*stored, value);
  }
  to += value;
  return true;
} catch (const Malformed&) {
  return false;
}

void ValueDecoder::append_shown(std::string_view text, std::string& to) const {
  text = absl::StripAsciiWhitespace(text);
  switch (family_) {
    case Family::boolean:
      return to.push_back(shown_boolean(text) ? 1 : 0);
    case Family::int16:
      return append_big_endian(to, shown_number<std::int16_t>(text));
    case Family::int32:
      return append_big_endian(to, shown_number<std::int32_t>(text));
    case Family::int64:
      return append_big_endian(to, shown_number<std::int64_t>(text));
    case Family::float32:
      return append_float<float>(std::bit_cast<std::uint32_t>(shown_number<float>(text)), to);
    case Family::float64:
      return append_float<double>(std::bit_cast<std::uint64_t>(shown_number<double>(text)), to);
    case Family::decimal:
      return Number::of_text(text).fitted(shape_.precision, shape_.scale).append(to);
    case Family::decfloat:
      return append_number(Number::of_text(text), to);
    case Family::date:
    case Family::time:
    case Family::timestamp:
      return append(packed_moment(text, width_), to);
    case Family::text:
    case Family::binary:
    case Family::none:
      malformed("a value is given as text, and its type has none");
  }
}

}  // namespace tc::db2
