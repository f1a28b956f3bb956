#include "sources/postgres/decode/alignment.h"

#include <algorithm>
#include <array>

namespace tc::pgsource {
namespace {

using Field = Layout::Field;
using Sent = LoggedTable::Column;

/// The server's own limit.
constexpr std::uint16_t kMostColumns = 1600;
constexpr Oid kText = 25;
constexpr Oid kVarchar = 1043;
constexpr Oid kTimestamp = 1114;
constexpr Oid kTimestampTz = 1184;

/// For a field that has a column.
bool can_be_read(const Sent& column, const Field& field, const Schema& schema, bool is_settled) {
  const bool is_same = is_settled ? column.name == schema.columns[field.column].name &&
                                        column.type == field.type && column.modifier == field.modifier
                                  : keeps_values(column.type, field.type);
  // Under a wider identity than the present one, our key need not have been unique.
  return is_same && (column.identifies ? field.identifies : !schema.is_key(field.column));
}

/// A column cannot pass from one family of types to another without a rewrite. Zero for one that might.
Oid family_of(Oid type) {
  // boolean, bytea, the integers, text, the floats, date, timestamp, numeric and uuid.
  constexpr auto kFamilies =
      std::to_array<Oid>({16, 17, 20, 21, 23, kText, 700, 701, 1082, kTimestamp, 1700, 2950});
  if (type == kVarchar) return kText;
  if (type == kTimestampTz) return kTimestamp;
  return std::ranges::contains(kFamilies, type) ? type : 0;
}

bool may_be(const Sent& sent, const Field& field) {
  return family_of(sent.type) == 0 || family_of(field.type) == 0 ||
         family_of(sent.type) == family_of(field.type);
}

/// For each sent column, its field. Nothing unless there is just one way.
std::optional<std::vector<const Field*>> match(const std::vector<Sent>& sent,
                                               const std::vector<const Field*>& fields, Lsn commit) {
  // ways[f][s]: in how many ways, up to 2, the fields from f on give the columns from s on.
  std::vector ways(fields.size() + 1, std::vector<std::uint8_t>(sent.size() + 1));
  ways.back().back() = 1;
  const auto taking = [&](std::size_t f, std::size_t s) {
    return s < sent.size() && may_be(sent[s], *fields[f]) ? ways[f + 1][s + 1] : 0;
  };
  for (std::size_t f = fields.size(); f-- > 0;) {
    // A field gives at most one column, so there must be enough fields before it and from it on.
    const std::size_t least = sent.size() - std::min(sent.size(), fields.size() - f);
    for (std::size_t s = least; s <= std::min(f, sent.size()); ++s) {
      // Before a column is added, so are all that follow it.
      const bool may_lack = fields[f]->dropped != 0 || (commit < fields[f]->added && s == sent.size());
      ways[f][s] = static_cast<std::uint8_t>(std::min(2, taking(f, s) + (may_lack ? ways[f + 1][s] : 0)));
    }
  }
  if (ways.front().front() != 1) return std::nullopt;
  std::vector<const Field*> matched;
  for (std::size_t f = 0; matched.size() < sent.size(); ++f) {
    if (taking(f, matched.size()) > 0) matched.push_back(fields[f]);
  }
  return matched;
}

void add_former(const Sent& column, Layout& aligned) {
  aligned.fields.push_back({.column = aligned.schema->columns.size() + aligned.former.size()});
  aligned.former.push_back(column.name);
}

}  // namespace

LoggedTable::LoggedTable(std::string_view body, const Charset& charset) {
  WireReader wire(body);
  charset.append(wire.text(), name.schema);
  charset.append(wire.text(), name.table);
  logs_whole_rows = wire.tag() == 'f';
  const auto count = wire.number<std::uint16_t>();
  if (count > kMostColumns) throw malformed("a table with more columns than one can have");
  columns.resize(count);
  for (Column& column : columns) {
    column.identifies = (wire.number<std::uint8_t>() & 1U) != 0;
    charset.append(wire.text(), column.name);
    column.type = wire.number<Oid>();
    column.modifier = wire.number<std::int32_t>();
  }
}

bool keeps_values(Oid from, Oid to) {
  return from == to || (family_of(from) == kText && family_of(to) == kText);
}

std::optional<Layout> align(std::string_view body, const Layout& layout, Lsn commit, const Charset& charset) {
  const Schema& schema = *layout.schema;
  const auto [name, logs_whole_rows, sent] = LoggedTable(body, charset);
  const auto is_key = [&](const auto& formula) { return schema.is_key(formula->column); };
  if (!logs_whole_rows && (schema.key.empty() || std::ranges::any_of(layout.formulas, is_key)))
    return std::nullopt;

  std::vector<const Field*> fields;
  for (const Field& field : layout.fields) {
    if (field.dropped == 0 || commit < field.dropped) fields.push_back(&field);
  }
  const auto matched = match(sent, fields, commit);
  if (!matched) return std::nullopt;

  Layout aligned{.schema = layout.schema, .formulas = layout.formulas, .paths = layout.paths};
  aligned.fields.reserve(sent.size());
  for (std::size_t at = 0; at < sent.size(); ++at) {
    const Sent& column = sent[at];
    const Field& field = *(*matched)[at];
    const bool fits = field.dropped != 0 ? logs_whole_rows || !column.identifies
                                         : can_be_read(column, field, schema, commit >= layout.settled);
    if (!fits) return std::nullopt;
    if (field.dropped != 0) {
      add_former(column, aligned);
    } else {
      aligned.fields.push_back(field);
    }
  }
  for (const Field* field : fields) {
    if (field->dropped != 0 || (!sent.empty() && field <= matched->back())) continue;
    if (!field->knows_older_rows || schema.is_key(field->column)) return std::nullopt;
    aligned.absent.push_back(*field);
  }
  for (const EnumColumn& column : layout.enums) {
    if (!std::ranges::contains(aligned.absent, column.column, &Field::column))
      aligned.enums.push_back(column);
  }
  return aligned;
}

std::optional<Layout> align_by_names(std::string_view body, const Layout& layout, const Charset& charset) {
  const Schema& schema = *layout.schema;
  const std::vector<Sent> sent = LoggedTable(body, charset).columns;
  // Where no column before it was ever dropped, its place tells which one it is.
  std::uint32_t place = 0;
  for (const Field& field : layout.fields) {
    place += field.dropped == 0 ? 1 : 0;
    if (field.is_masked &&
        (field.number != place ||
         (place <= sent.size() && sent[place - 1].name != schema.columns[field.column].name)))
      return std::nullopt;
  }
  Layout aligned{.schema = layout.schema, .paths = layout.paths};
  for (const Sent& column : sent) {
    const auto field = std::ranges::find_if(layout.fields, [&](const Field& one) {
      return one.dropped == 0 && schema.columns[one.column].name == column.name &&
             keeps_values(column.type, one.type) &&
             (column.modifier == one.modifier || family_of(one.type) == kText);
    });
    if (field == layout.fields.end()) {
      add_former(column, aligned);
    } else {
      aligned.fields.push_back(*field);
    }
  }
  for (std::size_t column = 0; column < schema.columns.size(); ++column) {
    if (!std::ranges::contains(aligned.fields, column, &Field::column))
      aligned.absent.push_back({.column = column});
  }
  return aligned;
}

}  // namespace tc::pgsource
