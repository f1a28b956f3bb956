#include "sources/oracle/live/stored_form.h"

#include <absl/strings/strip.h>

#include <charconv>
#include <format>
#include <utility>

#include "model/malformed.h"
#include "sources/oracle/decode/charset.h"

namespace tc::oracle {
namespace {

template <class Number>
Number take_dumped(std::string_view& text, std::string_view before, int base) {
  Number number = 0;
  require(absl::ConsumePrefix(&text, {before.data(), before.size()}), "a DUMP is not written as one");
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  require(error == std::errc(), "a DUMP is not written as one");
  text = {end, text.end()};
  return number;
}

}  // namespace

StoredForm StoredForm::of(const std::string& column, const ValueType& type) {
  using Form = oci::Output::Form;
  const auto as = [&](Form form) {
    return StoredForm{.expression = column, .output = {.form = form, .width = type.length}};
  };
  StoredForm text = as(Form::text);
  text.output.is_national = type.is_national;
  switch (type.id) {
    case TypeId::varchar2:
    case TypeId::character:
      return text;
    case TypeId::number:
      return as(Form::number);
    case TypeId::date:
      return as(Form::date);
    case TypeId::raw:
      return as(Form::bytes);
    case TypeId::long_text:
      return as(Form::long_text);
    case TypeId::long_raw:
      return as(Form::long_bytes);
    case TypeId::blob:
      return as(Form::blob);
    case TypeId::clob:
      text.output.form = Form::clob;
      if (const Charset* charset = Charset::numbered(type.charset))
        text.output.lob_charset = charset->of_lobs().id();
      return text;
    case TypeId::json:
      // Not by a locator, which would be of a temporary LOB.
      return {
          .expression = std::format("JSON_QUERY({}, '$' RETURNING BLOB FORMAT OSON ERROR ON ERROR)", column),
          .output = {.form = Form::long_bytes}};
    case TypeId::boolean:
      return {.expression = std::format(
                  "CASE WHEN {0} THEN HEXTORAW('01') WHEN NOT {0} THEN HEXTORAW('00') END", column),
              .output = {.form = Form::bytes, .width = 1}};
    default:
      return {.expression = std::format("DUMP({}, 16)", column),
              .output = {.width = type.id == TypeId::urowid ? 4000U : 80U},
              .is_dumped = true};
  }
}

void undump(std::string_view text, TypeId type, std::string& bytes) {
  bytes.clear();
  if (text == "NULL") return;
  require(take_dumped<std::uint16_t>(text, "Typ=", 10) == std::to_underlying(type),
          "a DUMP is of another type than its column");
  const auto length = take_dumped<std::size_t>(text, " Len=", 10);
  while (!text.empty())
    bytes += static_cast<char>(take_dumped<std::uint8_t>(text, bytes.empty() ? ": " : ",", 16));
  require(bytes.size() == length, "a DUMP is cut short");
}

}  // namespace tc::oracle
