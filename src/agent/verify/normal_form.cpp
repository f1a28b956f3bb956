#include "agent/verify/normal_form.h"

#include <cmath>

#include "model/value_text.h"

namespace tc {
namespace {

bool is_nan(Kind kind, std::string_view value) {
  if (kind == Kind::float32)
    return std::isnan(std::bit_cast<float>(load_big_endian<std::uint32_t>(value.begin())));
  return std::isnan(std::bit_cast<double>(load_big_endian<std::uint64_t>(value.begin())));
}

/// Each returns false, with nothing appended, for a value that is in its normal form.
bool append_scalar(Kind kind, const Shape& shape, std::string_view value, std::string& to) {
  if (kind == Kind::float32 || kind == Kind::float64) {
    if (!is_nan(kind, value)) return false;
    append_parsed(kind, "NaN", to);
    return true;
  }
  if (kind != Kind::decimal) return false;
  if (value.starts_with(Cell::kUndecodable)) {
    append_rescued(kind, undecodable_text(kind, value), to);
    return true;
  }
  // A column with a precision has one scale, which is the last field of the header.
  const DecimalParts parts(value);
  const int scale = std::max(shape.scale, 0);
  if (shape.precision == 0 || !parts.special.empty() || parts.scale == scale) return false;
  to += value.substr(0, 6);
  append_big_endian(to, static_cast<std::uint16_t>(scale));
  to += parts.digits;
  return true;
}

/// The same text for the same elements, however they were quoted and written.
bool append_array(const Shape& shape, std::string_view text, std::string& to) try {
  const auto elements = split_array(text, shape.delimiter);
  if (!elements) return false;
  const Kind kind = shape.element.value_or(Kind::text);
  std::string normal = "{";
  for (const std::optional<std::string>& element : *elements) {
    if (normal.size() > 1) normal += shape.delimiter;
    std::string plain = element.value_or("NULL");
    if (element && kind != Kind::text && kind != Kind::uuid) {
      std::string value;
      std::string other;
      append_parsed(kind, std::exchange(plain, {}), value);
      append_text(kind, append_scalar(kind, shape, value, other) ? other : value, plain);
    }
    normal += element ? quoted_element(plain) : plain;
  }
  to += normal + '}';
  return true;
} catch (const Error&) {
  return false;  // The source's arrays can all be read, so this one differs.
}

/// PostgreSQL's log and its output leave out or rewrite a document's declaration.
bool append_xml(std::string_view text, std::string& to) {
  const std::size_t size = text.size();
  if (const std::size_t end = text.find("?>"); text.starts_with("<?xml ") && end != std::string_view::npos)
    text.remove_prefix(end + 2);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of('\n')));
  if (text.size() < size) to += text;
  return text.size() < size;
}

}  // namespace

NormalForm::NormalForm(const Schema& schema) : schema_(schema), replacements_(schema.columns.size()) {
  for (std::size_t at = 0; at < schema.columns.size(); ++at) {
    const Column& column = schema.columns[at];
    if ((column.kind >= Kind::float32 && column.kind <= Kind::decimal) || column.shape.element ||
        column.declared_type == "xml")
      columns_.push_back(at);
  }
}

bool NormalForm::apply(std::span<Cell> cells) {
  bool any = false;
  for (const std::size_t at : columns_) {
    if (!cells[at].has_value()) continue;
    const Column& column = schema_.columns[at];
    const std::string_view value = cells[at].value();
    std::string& cell = replacements_[at];
    recycle(cell, kMiB);
    bool is_replaced = false;
    append_cell_with(cell, [&] {
      is_replaced = column.shape.element        ? append_array(column.shape, value, cell)
                    : column.kind == Kind::text ? append_xml(value, cell)
                                                : append_scalar(column.kind, column.shape, value, cell);
    });
    if (is_replaced) cells[at] = Cell(cell.data());
    any = any || is_replaced;
  }
  return any;
}

}  // namespace tc
