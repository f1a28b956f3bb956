#include "targets/lake/reshape.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/builder.h>
#include <arrow/compute/cast.h>
#include <arrow/scalar.h>
#include <arrow/util/decimal.h>

#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "model/value_text.h"
#include "targets/lake/parquet/column_encoder.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/parquet/row_encoder.h"

namespace tc::lake {

using Json = nlohmann::json;

namespace {

/// Of the copies of new columns' older values that are held at once.
constexpr std::size_t kMostConstantBytes = 4 * kMiB;

/// Where one of the new columns gets its values.
struct Origin {
  /// Among the table's present columns.
  std::optional<std::size_t> column;
  /// Otherwise: one value for all rows, and its exact text if it had to be rescued.
  ArrayPtr constant;
  std::string rescued;
  /// About what those two take.
  std::size_t bytes = 0;
};

Origin older_value(const Column& source, const LakeColumn& column) {
  if (!source.older_value) return {};
  std::string cell;
  append_cell_with(cell, [&] { append_exactly(source.kind, *source.older_value, cell); });
  ColumnEncoder encoder(source, column, /*is_key=*/false);
  encoder.reserve(1);
  const bool fits = encoder.append(Cell(cell.data()));
  return {.constant = encoder.finish(),
          .rescued = fits ? "" : encoder.exact_text(Cell(cell.data())),
          .bytes = cell.size()};
}

class Plan {
 public:
  Plan(const TableLog& log, const SchemaChange& change, const Options& options) : before_(log.columns()) {
    const LakeSchema from(change.from, options, before_);
    // A log keeps the columns that its source has lost.
    if (from.is_log()) {
      for (std::size_t at = 0; at < before_.size(); ++at) add(before_[at], {.column = at});
    }
    const LakeSchema to(change.to, options);
    for (const auto& [source, column] : std::views::zip(change.to->columns, to.columns())) {
      const Column* was = find_column(change.from->columns, source.id);
      places_.push_back(
          was == nullptr
              ? add(column, older_value(source, column))
              : carry_over(from.columns()[static_cast<std::size_t>(was - change.from->columns.data())],
                           was->name == source.name, column, from.is_log()));
    }
    const auto rescued = std::ranges::find(before_, kRescuedColumn, &LakeColumn::name);
    if (rescued != before_.end()) rescued_before_ = static_cast<std::size_t>(rescued - before_.begin());
    const bool rescues =
        std::ranges::any_of(origins_, [](const Origin& origin) { return !origin.rescued.empty(); });
    if ((rescued_before_ || rescues) && !std::ranges::contains(after_, kRescuedColumn, &LakeColumn::name))
      add(to.columns().back(), {.column = rescued_before_});

    for (LakeColumn& column : after_) column.stored_name = column.name;
    // Later commits must find each column where this puts it.
    const LakeSchema found(change.to, options, after_);
    for (const auto& [place, column] : std::views::zip(places_, found.columns())) {
      if (column.name != after_[place].name || std::ranges::count(after_, column.name, &LakeColumn::name) > 1)
        obstacle_ = std::format("its history has another column by the name of {}", column.name);
    }
    if (std::ranges::any_of(after_, &LakeColumn::is_foreign))
      obstacle_ = "another engine has added a column to it";
    log.bind(after_);
  }

  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  [[nodiscard]] std::span<const LakeColumn> before() const { return before_; }
  [[nodiscard]] std::span<const LakeColumn> after() const { return after_; }

  [[nodiscard]] bool needs_rewrite() const {
    std::size_t kept = 0;
    for (const auto& [column, origin] : std::views::zip(after_, origins_)) {
      if (origin.constant) return true;
      if (!origin.column) continue;
      ++kept;
      if (column.name != before_[*origin.column].name ||
          column.type_text() != before_[*origin.column].type_text())
        return true;
    }
    return kept < before_.size();
  }

  [[nodiscard]] std::int64_t rows_at_once() const {
    std::size_t bytes = 1;
    for (const Origin& origin : origins_) bytes += origin.bytes;
    return static_cast<std::int64_t>(1 + (kMostConstantBytes / bytes));
  }

  /// Takes an array for each column before, and gives one for each after. Those may be null.
  [[nodiscard]] std::vector<ArrayPtr> convert(const std::vector<ArrayPtr>& arrays, std::int64_t rows) const {
    const ArrayPtr rescued = rescued_before_ ? arrays[*rescued_before_] : nullptr;
    std::vector<ArrayPtr> result;
    for (const auto& [column, origin] : std::views::zip(after_, origins_)) {
      if (column.name == kRescuedColumn) {
        result.push_back(convert_rescued(rescued, rows));
      } else if (origin.constant) {
        result.push_back(ok(arrow::MakeArrayFromScalar(*ok(origin.constant->GetScalar(0)), rows, pool())));
      } else if (!origin.column) {
        result.push_back(ok(arrow::MakeArrayOfNull(arrow_type(column), rows, pool())));
      } else if (becomes_text(column, origin)) {
        result.push_back(decimals_as_text(before_[*origin.column], *arrays[*origin.column], rescued));
      } else {
        arrow::compute::ExecContext context(pool());
        result.push_back(ok(arrow::compute::Cast(*arrays[*origin.column], arrow_type(column),
                                                 arrow::compute::CastOptions::Safe(), &context)));
      }
    }
    return result;
  }

 private:
  std::size_t add(const LakeColumn& column, Origin origin) {
    after_.push_back(column);
    origins_.push_back(std::move(origin));
    return after_.size() - 1;
  }

  /// Returns its new place.
  std::size_t carry_over(const LakeColumn& was, bool keeps_name, LakeColumn column, bool is_log) {
    const auto at =
        static_cast<std::size_t>(std::ranges::find(before_, was.name, &LakeColumn::name) - before_.begin());
    if (at == before_.size() || (was.is_list && was.kind != column.kind)) {
      obstacle_ = std::format("its column {} cannot be converted in the lake", was.name);
      return add(column, {});
    }
    if (!is_log) return add(column, {.column = at});
    if (keeps_name) column.name = was.name;
    after_[at] = std::move(column);
    return at;
  }

  /// As a decimal does that outgrows 38 digits.
  [[nodiscard]] bool becomes_text(const LakeColumn& column, const Origin& origin) const {
    return origin.column && column.kind == Kind::text && before_[*origin.column].kind == Kind::decimal;
  }

  static ArrayPtr decimals_as_text(const LakeColumn& column, const arrow::Array& array,
                                   const ArrayPtr& rescued) {
    const auto& decimals = static_cast<const arrow::Decimal128Array&>(array);
    arrow::StringBuilder builder(pool());
    for (std::int64_t row = 0; row < array.length(); ++row) {
      const std::optional<std::string> text =
          array.IsNull(row)
              ? rescued_text(rescued, row, column.name)
              : Unscaled{arrow::Decimal128(decimals.Value(row)).ToIntegerString()}.text(column.scale);
      ok(text ? builder.Append(*text) : builder.AppendNull());
    }
    return ok(builder.Finish());
  }

  /// For a log, whose columns keep their places. `names` are joined by commas.
  [[nodiscard]] std::string renamed(const std::string& names) const {
    return absl::StrJoin(absl::StrSplit(names, ','), ",", [&](std::string* to, std::string_view name) {
      const auto was = std::ranges::find(before_, name, &LakeColumn::name);
      const auto at = static_cast<std::size_t>(was - before_.begin());
      *to += was == before_.end() || at >= after_.size() ? name : after_[at].name;
    });
  }

  [[nodiscard]] ArrayPtr convert_rescued(const ArrayPtr& rescued, std::int64_t rows) const {
    arrow::StringBuilder builder(pool());
    for (std::int64_t row = 0; row < rows; ++row) {
      const Json was = !rescued || rescued->IsNull(row)
                           ? Json()
                           : Json::parse(static_cast<const arrow::StringArray&>(*rescued).GetView(row));
      Json texts;
      for (const auto& [name, text] : was.items()) {
        if (name.starts_with(kFormerPrefix)) texts[name] = text;
        if (name == kUnknownEntry) texts[name] = renamed(text);
      }
      for (const auto& [column, origin] : std::views::zip(after_, origins_)) {
        if (!origin.rescued.empty()) texts[column.name] = origin.rescued;
        if (origin.column && !was.is_null() && was.contains(before_[*origin.column].name) &&
            !becomes_text(column, origin))
          texts[column.name] = was.at(before_[*origin.column].name);
      }
      ok(texts.is_null() ? builder.AppendNull() : builder.Append(texts.dump()));
    }
    return ok(builder.Finish());
  }

  std::vector<LakeColumn> before_;
  std::optional<std::size_t> rescued_before_;
  std::vector<LakeColumn> after_;
  /// For each of `after_`.
  std::vector<Origin> origins_;
  /// For each of the source's columns, its place in `after_`.
  std::vector<std::size_t> places_;
  std::string obstacle_;
};

}  // namespace

std::string reshape(ObjectStore& store, const Options& options, TableLog& log, const SchemaChange& change,
                    std::int64_t epoch, const std::function<void()>& on_ready, const std::stop_token& stop) {
  const Plan plan(log, change, options);
  if (!plan.obstacle().empty()) return plan.obstacle();
  TableCommit commit{.stamp = log.restamped(epoch),
                     .columns = plan.after(),
                     .replaces = plan.needs_rewrite(),
                     .file_columns = plan.after()};
  if (!commit.replaces && plan.after().size() == plan.before().size()) return {};
  if (commit.replaces && options.format == Format::parquet) return "plain Parquet files cannot be changed";

  if (commit.replaces) {
    FileSeries output(
        store, log.folder(), plan.after(), options.target_file_bytes,
        [&] { return log.new_file_name(commit.stamp); }, commit.added);
    auto files = log.files() | std::views::values | std::ranges::to<std::vector>();
    std::ranges::sort(files, {}, &DataFile::added_at);
    for (const DataFile& file : files) {
      const roaring::Roaring deleted = log.deleted_rows(file.name);
      ParquetReader(store, log.folder(), file)
          .scan(plan.before(), [&](std::uint64_t first_row, std::int64_t rows, const auto& arrays) {
            for (std::int64_t at = 0, count = 0; at < rows; at += count) {
              if (stop.stop_requested()) throw Stopped();
              count = std::min(plan.rows_at_once(), rows - at);
              std::vector<ArrayPtr> slices;
              slices.reserve(arrays.size());
              for (const ArrayPtr& array : arrays)
                slices.push_back(array ? array->Slice(at, count) : nullptr);
              output.write(without_rows(deleted, plan.convert(slices, count),
                                        first_row + static_cast<std::uint64_t>(at), count));
            }
          });
    }
    output.close();
  }
  on_ready();
  ++commit.stamp.generation;
  log.commit(commit);
  return {};
}

}  // namespace tc::lake
