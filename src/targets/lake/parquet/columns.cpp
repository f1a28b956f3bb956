#include "targets/lake/parquet/columns.h"

#include <absl/strings/ascii.h>
#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <regex>
#include <set>
#include <utility>

namespace tc::lake {
namespace {

constexpr int kMostDigits = 38;
/// What Delta takes in a name only with column mapping.
constexpr std::string_view kAwkward = " ,;{}()=\t\n";

LakeColumn typed(const Column& column, const Options& options) {
  const Shape& shape = column.shape;
  const bool is_narrow = options.compatibility != Compatibility::standard;
  LakeColumn lake{.name = column.name};
  if (shape.element && is_narrow) return lake;
  lake.is_list = shape.element.has_value();
  lake.kind = shape.element.value_or(column.kind);
  if (lake.kind == Kind::uuid) lake.kind = Kind::text;
  if (lake.kind == Kind::int16 && options.format == Format::iceberg) lake.kind = Kind::int32;
  if (lake.kind == Kind::timestamp && is_narrow) lake.kind = Kind::timestamptz;
  if (lake.kind == Kind::decimal) {
    // A lake has no scale below zero or above the precision.
    const Shape plain = shape.with_plain_scale();
    if (shape.precision == 0 || plain.precision > kMostDigits) {
      lake.kind = Kind::text;
    } else {
      lake.precision = plain.precision;
      lake.scale = plain.scale;
    }
  }
  return lake;
}

std::string without_awkward(std::string_view name) {
  std::string plain;
  for (const char letter : name)
    plain += kAwkward.contains(letter) ? std::format("_{:02X}", letter) : std::string(1, letter);
  return plain;
}

/// Equal for names that readers take for the same. Those of Delta go by all of Unicode.
std::string caseless(const std::string& name, const Options& options) {
  if (options.format != Format::delta || std::ranges::all_of(name, absl::ascii_isascii))
    return absl::AsciiStrToLower(name);
  std::string lower;
  return icu::UnicodeString::fromUTF8(name).toLower(icu::Locale::getRoot()).toUTF8String(lower);
}

}  // namespace

std::string LakeColumn::element_text() const {
  // In the order of Kind.
  constexpr std::array kNames{"boolean", "short",   "integer", "long",          "float",
                              "double",  "decimal", "date",    "timestamp_ntz", "timestamp",
                              "string",  "binary",  "string"};
  return kind == Kind::decimal ? std::format("decimal({},{})", precision, scale)
                               : kNames.at(std::to_underlying(kind));
}

std::string LakeColumn::type_text() const {
  if (is_foreign) return {};
  return is_list ? std::format("array<{}>", element_text()) : element_text();
}

void LakeColumn::set_type(std::string_view text) {
  is_list = text.starts_with("array<");
  static const std::regex decimal(R"(decimal\((\d{1,2}),(\d{1,2})\))");
  if (std::cmatch match; std::regex_search(text.begin(), text.end(), match, decimal)) {
    precision = std::stoi(match.str(1));
    scale = std::stoi(match.str(2));
  }
  for (int number = std::to_underlying(Kind::text); number >= 0; --number) {
    kind = static_cast<Kind>(number);
    const bool is_valid =
        kind != Kind::decimal || (precision > 0 && precision <= kMostDigits && scale <= precision);
    if (is_valid && type_text() == text) return;
  }
  is_foreign = true;
}

bool is_awkward(std::string_view name) { return name.find_first_of(kAwkward) != std::string_view::npos; }

LakeSchema::LakeSchema(SchemaPtr source, const Options& options, std::span<const LakeColumn> present)
    : source_(std::move(source)), identity_(source_->key), is_log_(options.mode == Mode::append) {
  for (const Column& column : source_->columns) {
    if (source_->key.empty()) identity_.push_back(columns_.size());
    columns_.push_back(typed(column, options));
    columns_.back().is_key = source_->is_key(columns_.size() - 1);
  }
  if (is_log_) {
    columns_.append_range(std::to_array<LakeColumn>({{.name = "_tc_op"},
                                                     {.name = "_tc_lsn"},
                                                     {.name = "_tc_seq", .kind = Kind::int64},
                                                     {.name = "_tc_commit_ts", .kind = Kind::timestamptz},
                                                     {.name = "_tc_txn", .kind = Kind::int64}}));
  }
  columns_.push_back({.name = std::string(kRescuedColumn)});
  choose_names(options, is_log_ ? present : present.first(0));
  for (const LakeColumn& column : present) {
    if (is_log_ && !column.is_foreign && !std::ranges::contains(columns_, column.name, &LakeColumn::name))
      columns_.insert(columns_.end() - 1, column);
  }
}

void LakeSchema::choose_names(const Options& options, std::span<const LakeColumn> present) {
  // Readers ignore the case of names. Our own columns keep theirs, and then the earlier ones.
  std::set<std::string> taken;
  for (std::size_t at = source_->columns.size(); at < columns_.size(); ++at) taken.insert(columns_[at].name);
  for (std::size_t at = 0; at < source_->columns.size(); ++at) {
    std::string& name = columns_[at].name;
    if (options.compatibility == Compatibility::synapse) name = without_awkward(name);
    while (!taken.insert(caseless(name, options)).second) name += std::format("_{}", source_->columns[at].id);
  }
  std::map<std::string, const LakeColumn*> namesakes;
  for (const LakeColumn& column : present) namesakes.emplace(caseless(column.name, options), &column);
  const auto is_barred = [&](const LakeColumn& column) {
    const auto other = namesakes.find(caseless(column.name, options));
    return other != namesakes.end() &&
           (other->second->name != column.name || other->second->type_text() != column.type_text());
  };
  for (LakeColumn& column : columns_) {
    const std::string own = column.name;
    for (int number = 2;
         is_barred(column) || (column.name != own && !taken.insert(caseless(column.name, options)).second);
         ++number)
      column.name = std::format("{}_{}", own, number);
    column.stored_name = column.name;
  }
}

}  // namespace tc::lake
