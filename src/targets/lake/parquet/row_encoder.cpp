#include "targets/lake/parquet/row_encoder.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/util/decimal.h>

#include <algorithm>

#include "model/value_text.h"
#include "targets/lake/parquet/former_values.h"

namespace tc::lake {
namespace {

/// The cells and what is made of them then stay in the CPU's cache.
constexpr std::size_t kBlockBytes = 256 * kKiB;
/// A block has a price for each column, whatever its rows.
constexpr std::size_t kLeastBlockBytesPerColumn = 10 * kKiB;
constexpr std::size_t kLargestBlockBytes = 2 * kMiB;

std::size_t stored_bytes(const ArrayPtr& array, std::int64_t row) {
  if (arrow::is_fixed_width(array->type_id())) return sizeof(arrow::Decimal128);
  if (!arrow::is_base_binary_like(array->type_id())) return 2 * kKiB;
  return static_cast<const arrow::BinaryArray&>(*array).GetView(row).size();
}

}  // namespace

Cell unknown_cell() { return Cell("\xFF\xFF\xFF\xFD"); }

bool is_earlier_null_known(const Schema& schema, const LogEntry& entry) {
  return !entry.is_history && schema.dialect != "postgres";
}

RowEncoder::RowEncoder(const LakeSchema& schema, bool identity_only)
    : schema_(schema), identity_only_(identity_only) {
  const Schema& source = schema.source();
  for (std::size_t column = 0; column < source.columns.size(); ++column) {
    if (identity_only && !std::ranges::contains(schema.identity(), column)) continue;
    encoders_.emplace_back(
        column, ColumnEncoder(source.columns[column], schema.columns()[column], source.is_key(column)));
  }
}

void RowEncoder::add(std::span<const Cell> cells, const LogEntry& entry, StoredRow stored) {
  for (const Cell cell : cells) bytes_ += cell.packed().size();
  const std::span<const Cell> former = cells.subspan(schema_.source().columns.size());
  cells = cells.first(cells.size() - former.size());
  cells_.append_range(cells);
  if (!identity_only_ && !former.empty()) add_former(former, entry.is_history);
  for (std::size_t column = 0; stored.columns != nullptr && column < cells.size(); ++column) {
    if (cells[column].is_unchanged()) bytes_ += stored_bytes((*stored.columns)[column], stored.row);
  }
  if (schema_.is_log()) entries_.push_back(entry);
  stored_.push_back(stored);
}

void RowEncoder::add_former(std::span<const Cell> logged, bool is_history) {
  const std::size_t width = schema_.source().columns.size();
  for (std::size_t at = 0; at < logged.size(); at += 2) {
    const std::string_view name = logged[at].value();
    const Cell value = logged[at + 1];
    std::optional<PlacedValue> placed =
        value.is_undecodable() ? std::nullopt : place_value(schema_, name, value.value(), logged, is_history);
    Cell* own = placed && placed->column < width ? &cells_[(rows() * width) + placed->column] : nullptr;
    if (placed && (own == nullptr || !own->has_value())) {
      const auto [cell, is_free] = former_[placed->column].try_emplace(rows(), std::move(placed->cell));
      if (own != nullptr) *own = Cell(cell->second.data());
      if (is_free) continue;
    }
    // Under its bare name it would pass for the value of a column that has that name now, or gets it later.
    rescued_[rows()][std::string(kFormerPrefix).append(name)] =
        value.is_undecodable() ? undecodable_text(Kind::text, value.value()) : std::string(value.value());
  }
}

void RowEncoder::encode_former(std::vector<ArrayPtr>& arrays) {
  for (const auto& [at, cells] : std::exchange(former_, {})) {
    if (arrays[at]) continue;
    const Column source{.kind = schema_.columns()[at].kind};
    ColumnEncoder encoder(source, schema_.columns()[at], /*is_key=*/false);
    encoder.reserve(rows());
    for (std::size_t row = 0; row < rows(); ++row)
      encoder.append(cells.contains(row) ? Cell(cells.at(row).data()) : Cell::null());
    arrays[at] = encoder.finish();
  }
}

std::size_t RowEncoder::block_bytes() const {
  return std::clamp(encoders_.size() * kLeastBlockBytesPerColumn, kBlockBytes, kLargestBlockBytes);
}

std::vector<ArrayPtr> RowEncoder::finish(std::uint64_t& rescued_count) {
  std::vector<ArrayPtr> arrays(schema_.columns().size());
  for (auto& [column, encoder] : encoders_) arrays[column] = encode(column, encoder, rescued_count);
  encode_former(arrays);
  if (schema_.is_log() && !identity_only_) encode_log(arrays);
  if (const Rescued rescued = std::exchange(rescued_, {}); !rescued.empty()) {
    arrow::StringBuilder builder(pool());
    std::string json;
    for (const auto& [row, texts] : rescued) {
      json.clear();
      for (const auto& [name, text] : texts) add_rescued_entry(name, text, json);
      ok(builder.AppendNulls(static_cast<std::int64_t>(row) - builder.length()));
      ok(builder.Append(json));
    }
    ok(builder.AppendNulls(static_cast<std::int64_t>(rows()) - builder.length()));
    arrays.back() = ok(builder.Finish());
  }
  cells_.clear();
  entries_.clear();
  stored_.clear();
  bytes_ = 0;
  return arrays;
}

ArrayPtr RowEncoder::encode(std::size_t column, ColumnEncoder& encoder, std::uint64_t& rescued_count) {
  const std::size_t width = schema_.source().columns.size();
  const std::string& name = schema_.columns()[column].name;
  encoder.reserve(rows());
  for (std::size_t row = 0; row < rows(); ++row) {
    row += encoder.append_plain(std::span(cells_).subspan((row * width) + column), width);
    if (row == rows()) break;
    const Cell cell = cells_[(row * width) + column];
    if (cell.is_unchanged() && append_stored(column, row, encoder)) continue;
    if (!cell.has_value() && !cell.is_null()) {
      if (!schema_.is_log()) throw std::logic_error("an unchanged cell has no origin");
      encoder.append(Cell::null());
      std::string& unknown = rescued_[row][std::string(kUnknownEntry)];
      unknown += unknown.empty() ? name : ',' + name;
    } else if (!encoder.append(cell)) {
      rescued_[row][name] = encoder.exact_text(cell);
      ++rescued_count;
    }
  }
  return encoder.finish();
}

bool RowEncoder::append_stored(std::size_t column, std::size_t row, ColumnEncoder& encoder) {
  const auto& [columns, stored_row] = stored_[row];
  if (columns == nullptr) return false;
  const std::string& name = schema_.columns()[column].name;
  if (auto text = rescued_text(columns->back(), stored_row, name)) {
    rescued_[row][name] = std::move(*text);
  } else if (schema_.is_log() && (*columns)[column]->IsNull(stored_row) &&
             !is_earlier_null_known(schema_.source(), entries_[row])) {
    return false;
  }
  encoder.append(*(*columns)[column], stored_row);
  return true;
}

void RowEncoder::encode_log(std::vector<ArrayPtr>& arrays) const {
  arrow::StringBuilder ops(pool());
  arrow::StringBuilder lsns(pool());
  arrow::Int64Builder seqs(pool());
  arrow::TimestampBuilder times(arrow_type(schema_.columns()[schema_.meta(Meta::commit_ts)]), pool());
  arrow::Int64Builder txns(pool());
  for (const LogEntry& entry : entries_) {
    ok(ops.Append(entry.op));
    ok(lsns.Append(entry.lsn));
    ok(seqs.Append(entry.seq));
    ok(entry.commit != nullptr ? times.Append(entry.commit->time_us) : times.AppendNull());
    ok(entry.commit != nullptr ? txns.Append(static_cast<std::int64_t>(entry.commit->txn))
                               : txns.AppendNull());
  }
  std::size_t column = schema_.meta(Meta::op);
  for (arrow::ArrayBuilder* builder :
       std::initializer_list<arrow::ArrayBuilder*>{&ops, &lsns, &seqs, &times, &txns}) {
    arrays[column++] = ok(builder->Finish());
  }
}

void read_rescued(const ArrayPtr& rescued, std::int64_t row, RescuedEntries& entries) {
  const bool has_any = rescued && rescued->IsValid(row);
  entries.read(has_any ? static_cast<const arrow::StringArray&>(*rescued).GetView(row) : "");
}

std::optional<std::string> rescued_text(const ArrayPtr& rescued, std::int64_t row,
                                        const std::string& column) {
  if (!rescued || rescued->IsNull(row)) return std::nullopt;
  RescuedEntries entries;
  read_rescued(rescued, row, entries);
  return std::optional<std::string>(entries.find(column));
}

}  // namespace tc::lake
