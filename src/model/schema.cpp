#include "model/schema.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tc {
namespace {

using Json = nlohmann::json;

Json json_of(const std::vector<Column>& columns) {
  Json list = Json::array();
  for (const Column& column : columns) {
    const Shape& shape = column.shape;
    list.push_back({column.id, column.name, column.declared_type, column.kind,
                    shape.element ? Json(*shape.element) : Json(), shape.precision, shape.scale,
                    column.collation, column.expression, column.treatment});
  }
  return list;
}

std::vector<Column> columns_of(const Json& list) {
  std::vector<Column> columns;
  for (const Json& entry : list) {
    columns.push_back({.id = entry.at(0),
                       .name = entry.at(1),
                       .kind = entry.at(3),
                       .shape = {.precision = entry.at(5), .scale = entry.at(6)},
                       .declared_type = entry.at(2),
                       .collation = entry.at(7),
                       .expression = entry.at(8),
                       .treatment = entry.at(9)});
    if (!entry.at(4).is_null()) columns.back().shape.element = entry.at(4).get<Kind>();
  }
  return columns;
}

}  // namespace

Shape Shape::with_plain_scale() const {
  Shape plain = *this;
  plain.scale = std::max(scale, 0);
  plain.precision = std::max(precision - scale, 0) + plain.scale;
  return plain;
}

std::string quoted(const TableName& name) {
  const auto doubled = [](std::string_view text) { return absl::StrReplaceAll(text, {{"\"", "\"\""}}); };
  return '"' + doubled(name.schema) + R"(".")" + doubled(name.table) + '"';
}

const Column* find_column(std::span<const Column> columns, std::uint32_t id) {
  const auto found = std::ranges::find(columns, id, &Column::id);
  return found == columns.end() ? nullptr : &*found;
}

bool Schema::is_key(std::size_t column) const { return std::ranges::contains(key, column); }

bool UserType::is_made_of(std::uint32_t type) const {
  return id == type || std::ranges::contains(parts, type);
}

bool Schema::uses(const Column& column, const UserType& type) const {
  const auto own = std::ranges::find(user_types, column.user_type, &UserType::id);
  return own != user_types.end() && own->is_made_of(type.id);
}

bool Schema::stores_computed() const { return !std::ranges::all_of(computed, &Column::is_virtual); }

// Stored with the checkpoint and read at the next start, so this text is part of the state format.
std::string Schema::definition() const {
  std::size_t labels = 0;
  for (const UserType& type : user_types) labels += type.labels.size();
  return Json{
      {"columns", json_of(columns)}, {"computed", json_of(computed)}, {"key", key}, {"labels", labels}}
      .dump();
}

Schema Schema::parse(TableName name, const std::string& definition) {
  const Json json = Json::parse(definition);
  return {.name = std::move(name),
          .columns = columns_of(json.at("columns")),
          .computed = columns_of(json.at("computed")),
          .key = json.at("key")};
}

}  // namespace tc
