#include "connector/masking/mask.h"

#include <absl/strings/escaping.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "model/value_text.h"

namespace tc {
namespace {

using Action = ColumnRule::Action;

/// A number's text with just that scale. Nothing if it is no plain number, or would lose a digit.
std::optional<std::string> scaled(std::string_view text, int precision, int scale) {
  const std::string_view sign = text.substr(0, text.starts_with('-') ? 1 : 0);
  text.remove_prefix(sign.size());
  std::string_view whole = text.substr(0, text.find('.'));
  std::string fraction(text.substr(std::min(text.size(), whole.size() + 1)));
  const auto is_number = [](std::string_view part) {
    return part.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (whole.empty() || !is_number(whole) || !is_number(fraction)) return std::nullopt;
  whole.remove_prefix(std::min(whole.size(), whole.find_first_not_of('0')));
  fraction.erase(fraction.find_last_not_of('0') + 1);
  if (std::ssize(whole) > precision - scale || std::ssize(fraction) > scale) return std::nullopt;
  const bool is_zero = whole.empty() && fraction.empty();
  fraction.resize(static_cast<std::size_t>(scale), '0');
  return std::format("{}{}{}{}", is_zero ? "" : sign, whole.empty() ? "0" : whole, scale > 0 ? "." : "",
                     fraction);
}

/// Whether each masked column still has a name that its rule matches. If not, an old change may have a hidden
/// value under the name of a column that is shown.
bool goes_by_names(const Schema& schema, const std::map<std::uint32_t, std::string>& matched) {
  return std::ranges::all_of(matched, [&](const auto& entry) {
    const Column* column = any_column(schema, entry.first);
    return column != nullptr && ColumnRule{.pattern = entry.second}.names(schema.name, column->name);
  });
}

/// Those of omitted and converted columns go, as the target may lack them. One that an expression may name
/// stays.
void drop_unused_types(Schema& schema) {
  std::set<std::uint32_t> used;
  for (const UserType& type : schema.user_types) {
    const auto needs_it = [&](const Column& column) {
      return column.user_type == type.id || column.expression.contains(type.name);
    };
    if (std::ranges::none_of(schema.columns, needs_it) && std::ranges::none_of(schema.computed, needs_it))
      continue;
    used.insert(type.id);
    used.insert_range(type.parts);
  }
  std::erase_if(schema.user_types, [&](const UserType& type) { return !used.contains(type.id); });
}

}  // namespace

const Column* any_column(const Schema& schema, std::uint32_t id) {
  const Column* column = find_column(schema.columns, id);
  return column != nullptr ? column : find_column(schema.computed, id);
}

Mask::Mask(SchemaPtr source, const std::map<std::uint32_t, const ColumnRule*>& chosen,
           const ColumnRules& rules, const MaskMemory& memory)
    : source_(std::move(source)),
      result_(source_),
      all_rules_(rules),
      shows_past_(goes_by_names(*source_, memory.matched)),
      rules_(source_->columns.size()) {
  const auto seems_new = [&](const Column& column) {
    return column.knows_older_rows && memory.ever_matched.contains(column.id);
  };
  if (chosen.empty() && std::ranges::none_of(source_->columns, seems_new)) return;
  const auto rule_of = [&](const Column& column) {
    return chosen.contains(column.id) ? chosen.at(column.id) : nullptr;
  };
  Schema result = *source_;
  std::erase_if(result.computed, [&](const Column& column) {
    return rule_of(column) && rule_of(column)->action == Action::omit;
  });
  for (const Column& column : result.computed) {
    if (const ColumnRule* rule = rule_of(column)) check(column, *rule, /*is_key=*/false, result);
  }
  result.columns.clear();
  for (std::size_t at = 0; at < source_->columns.size(); ++at) {
    const Column& column = source_->columns[at];
    const ColumnRule* rule = rules_[at] = rule_of(column);
    std::ranges::replace(result.key, at, result.columns.size());
    if (rule != nullptr) check(column, *rule, source_->is_key(at), result);
    if (rule == nullptr || rule->action != Action::omit)
      result.columns.push_back(rule == nullptr ? column
                                               : treated(column, *rule, memory.first_scales.at(column.id)));
    if (rule != nullptr && rule->action == Action::decimal) result.may_be_undecodable = true;
  }
  for (const Column& column : source_->columns) {
    if (rule_of(column) == nullptr) check_inputs(column, chosen);
  }
  for (Column& column : result.columns) {
    if (seems_new(column)) column.knows_older_rows = false;
  }
  drop_unused_types(result);
  if (result.columns.empty()) {
    problem_ = {.cause = std::format("Every column of {} is omitted.", result.name.text()),
                .fix = "Add it to source.exclude."};
  }
  result_ = std::make_shared<const Schema>(std::move(result));
}

void Mask::check(const Column& column, const ColumnRule& rule, bool is_key, const Schema& result) {
  const auto refuse = [&](std::string_view why, std::string fix) {
    problem_ = {.cause = std::format("The entry {} of source.columns cannot hold for {}: its column {} {}.",
                                     rule.pattern, source_->name.text(), column.name, why),
                .fix = std::move(fix)};
  };
  if (is_key && (rule.action == Action::omit || rule.action == Action::decimal))
    refuse("is part of the key", "Use hash, text or bigint for it, or remove the entry.");
  if (rule.action == Action::bigint && (column.kind < Kind::int16 || column.kind > Kind::int64))
    refuse("is not an integer", "Use text or decimal for it.");
  for (const Column& generated : result.computed) {
    if (generated.id == column.id || std::ranges::contains(generated.inputs, column.id))
      refuse(std::format("is needed as it is for the target to generate {}", generated.name),
             "Omit the generated column.");
  }
}

void Mask::check_inputs(const Column& generated, const std::map<std::uint32_t, const ColumnRule*>& chosen) {
  for (const std::uint32_t input : generated.inputs) {
    const auto rule = chosen.find(input);
    if (rule == chosen.end() || !rule->second->hides()) continue;
    problem_ = {.cause = std::format(
                    "The generated column {} of {} could show what the entry {} of source.columns hides.",
                    generated.name, source_->name.text(), rule->second->pattern),
                .fix = "Give it an entry of its own: omit or hash, or text to have it all the same."};
  }
}

Column Mask::treated(const Column& column, const ColumnRule& rule, int first_scale) const {
  Column result{.id = column.id,
                .name = column.name,
                .declared_type = "text",
                .knows_older_rows = column.knows_older_rows};
  if (rule.action == Action::bigint) {
    result.kind = Kind::int64;
    result.declared_type = "bigint";
  } else if (rule.action == Action::decimal) {
    result.kind = Kind::decimal;
    result.shape = {.precision = rule.precision, .scale = rule.scale};
    result.declared_type = std::format("numeric({},{})", rule.precision, rule.scale);
  }
  // Under another key, every row has another hash.
  result.treatment =
      rule.action == Action::hash ? "hash " + hash("twincommit").substr(0, 8) : result.declared_type;
  if (result.kind == Kind::text && column.shape.scale != first_scale)
    result.treatment += std::format(" at scale {}", column.shape.scale);
  if (column.older_value) {
    std::string given;
    std::string value;
    append_exactly(column.kind, *column.older_value, given);
    append_value(column.kind, given, rule, value);
    if (result.kind == Kind::decimal && value.starts_with(Cell::kUndecodable))
      result.knows_older_rows = false;
    if (result.knows_older_rows) append_text(result.kind, value, result.older_value.emplace());
  }
  return result;
}

std::string Mask::hash(std::string_view bytes) const {
  std::array<unsigned char, 32> digest{};
  if (::HMAC(::EVP_sha256(), all_rules_.hash_key.data(), static_cast<int>(all_rules_.hash_key.size()),
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data(),
             nullptr) == nullptr)
    throw std::runtime_error("OpenSSL has no HMAC-SHA-256");
  return absl::BytesToHexString(bytes_of(digest));
}

void Mask::append_value(Kind kind, std::string_view value, const ColumnRule& rule, std::string& to) const {
  const bool is_undecodable = kind == Kind::text && value.starts_with(Cell::kUndecodable);
  if (rule.action == Action::hash && (kind == Kind::binary || kind == Kind::text)) {
    to += hash(value.substr(is_undecodable ? 1 : 0));
    return;
  }
  if (rule.action == Action::text) return append_text(kind, value, to);
  std::string text = is_undecodable ? undecodable_text(kind, value) : "";
  if (!is_undecodable) append_text(kind, value, text);
  if (rule.action == Action::hash) {
    to += hash(text);
  } else if (rule.action == Action::bigint) {
    append_parsed(Kind::int64, text, to);
  } else if (const auto number = scaled(text, rule.precision, rule.scale)) {
    append_parsed(Kind::decimal, *number, to);
  } else {
    to += Cell::kUndecodable + text;
  }
}

void Mask::apply(std::span<const Cell> cells, std::string& to) const {
  std::string former;
  std::size_t count = result_->columns.size();
  for (const auto pair : cells.subspan(rules_.size()) | std::views::chunk(2)) {
    if (pair.size() == 1) {  // Of Snapshot::add_computed, which no rule hides.
      former.append(pair[0].packed());
      ++count;
      continue;
    }
    const auto hides = [&](const ColumnRule& rule) { return rule.names(source_->name, pair[0].value()); };
    if (!shows_past_ || std::ranges::any_of(all_rules_.rules, hides)) continue;
    former.append(pair[0].packed()).append(pair[1].packed());
    count += 2;
  }
  begin_row(to, count);
  for (std::size_t at = 0; at < rules_.size(); ++at) {
    const ColumnRule* rule = rules_[at];
    if (rule != nullptr && rule->action == Action::omit) continue;
    if (rule == nullptr || !cells[at].has_value()) {
      to += cells[at].packed();
    } else {
      append_cell_with(to, [&] { append_value(source_->columns[at].kind, cells[at].value(), *rule, to); });
    }
  }
  to += former;
}

}  // namespace tc
