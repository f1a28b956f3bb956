#include "sources/postgres/decode/relation.h"

#include <algorithm>

#include "model/value_text.h"

namespace tc::pgsource {

Row TupleDecoder::old_row(WireReader& wire, const Layout& layout) {
  read(wire, layout, old_values_);
  return pack(old_values_, *layout.schema, old_row_);
}

Row TupleDecoder::new_row(WireReader& wire, const Layout& layout, bool after_old) {
  read(wire, layout, new_values_);
  for (std::size_t column = 0; after_old && column < new_values_.size(); ++column) {
    // An old key has nulls for the columns that it leaves out. An unchanged value is never null.
    if (new_values_[column].tag == 'u' && old_values_[column].tag != 'n')
      new_values_[column] = old_values_[column];
  }
  return pack(new_values_, *layout.schema, new_row_);
}

void TupleDecoder::trim() {
  recycle(old_row_, kMiB);
  recycle(new_row_, kMiB);
}

void TupleDecoder::read(WireReader& wire, const Layout& layout, std::vector<Value>& values) {
  if (wire.number<std::uint16_t>() != layout.fields.size())
    throw malformed("a row with the wrong number of columns");
  values.resize(layout.schema->columns.size());
  for (const Layout::Field& field : layout.absent)
    values[field.column] =
        field.older_value ? Value{.tag = 't', .bytes = *field.older_value} : Value{.tag = 'n'};
  Value dropped;
  for (const auto& formula : layout.formulas) values[formula->column] = {.tag = 'n'};
  for (const Layout::Field& field : layout.fields) {
    Value& value = field.dropped == 0 ? values[field.column] : dropped;
    value = {.tag = wire.tag(), .is_versioned = field.is_versioned};
    if (value.tag == 'b' || value.tag == 't') value.bytes = wire.bytes(wire.number<std::uint32_t>());
  }
}

Row TupleDecoder::pack(const std::vector<Value>& values, const Schema& schema, std::string& row) const {
  row.clear();
  begin_row(row, values.size());
  for (std::size_t column = 0; column < values.size(); ++column) {
    const Value& value = values[column];
    const Kind kind = schema.columns[column].kind;
    std::string_view bytes = value.bytes;
    switch (value.tag) {
      case 'n':
        append_big_endian(row, Cell::kNull);
        continue;
      case 'u':
        append_big_endian(row, Cell::kUnchanged);
        continue;
      case 'b':
        if (value.is_versioned) {
          if (!bytes.starts_with('\1')) throw malformed("a jsonb value of an unknown version");
          bytes.remove_prefix(1);
        }
        break;
      case 't':
        break;
      default:
        throw malformed("a value of an unknown kind");
    }
    if (kind == Kind::text && charset_.is_raw()) {
      append_cell_with(row, [&] { charset_.append(bytes, row); });
    } else if (kind != Kind::text && value.tag == 't') {
      append_cell_with(row, [&] { append_parsed(kind, bytes, row); });
    } else {
      append_cell(row, bytes);
    }
  }
  return row;
}

}  // namespace tc::pgsource
