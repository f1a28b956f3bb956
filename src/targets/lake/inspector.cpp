#include "targets/lake/inspector.h"

#include <format>
#include <ranges>

#include "targets/lake/placement.h"
#include "targets/lake/site.h"
#include "targets/lake/state.h"
#include "targets/lake/stored_rows.h"

namespace tc::lake {
namespace {

TableError unreadable(const TableName& table, std::string_view cause) {
  return {table, std::format("The copy of {} cannot be read: {}", table.text(), cause), "Copy it again."};
}

/// Runs `work`, and blames `table` for files that are damaged.
template <std::invocable Work>
auto blaming(const TableName& table, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::corrupt) throw;
    throw unreadable(table, error.what());
  }
}

class LakeView final : public TableView {
 public:
  LakeView(const Site& site, const Options& options, const TableLog& log, const SchemaPtr& schema,
           Position position)
      : schema_(schema, options, log.columns()), position_(position) {
    log.bind(schema_.columns_to_bind());
    std::vector<StoredFile> files = stored_files(log);
    for (const std::string& name : log.strays()) files.push_back({.file = {.name = name}});
    for (DataFile& file : files | std::views::transform(&StoredFile::file)) {
      const std::optional<std::uint64_t> bytes = site.store().size(log.folder() + file.name);
      const std::string url = log.url() + file.name;
      if (!bytes) throw unreadable(schema->name, url + " is gone.");
      if (file.bytes != 0 && file.bytes != *bytes)
        flaw_ = url + " does not have the size that it was written with.";
      file.bytes = *bytes;
    }
    rows_ = std::make_unique<StoredRows>(site.store(), log.folder(), schema_, std::move(files),
                                         options.spill_dir);
  }

  [[nodiscard]] Position position() const override { return position_; }
  [[nodiscard]] std::string flaw() const override { return flaw_; }
  [[nodiscard]] std::size_t parts() const override { return rows_->parts(); }
  void read(std::size_t part, const RowSink& sink) override {
    const Schema& source = schema_.source();
    auto columns = std::views::iota(std::size_t{0}, source.columns.size()) | std::ranges::to<std::vector>();
    blaming(source.name, [&] { rows_->read(part, std::move(columns), sink); });
  }

 private:
  LakeSchema schema_;
  Position position_;
  std::string flaw_;
  std::unique_ptr<StoredRows> rows_;
};

class LakeInspector final : public Inspector {
 public:
  LakeInspector(const Options& options, const std::stop_token& stop)
      : options_(options), site_(options, stop), state_(site_.store(), options) {}

  std::unique_ptr<TableView> view(const SchemaPtr& schema) override {
    const TableName& name = schema->name;
    return blaming(name, [&] {
      const std::unique_ptr<TableLog> log = site_.open_log(name);
      const Stamp stamp = log->stamp().value_or(Stamp());
      if (stamp.pipeline != state_.pipeline) throw unreadable(name, "it is gone from the lake.");
      if (const std::string obstacle = log->obstacle(); !obstacle.empty()) throw unreadable(name, obstacle);
      if (const std::string column = misfit_column(*log, schema, options_); !column.empty())
        throw unreadable(name, std::format("its column {} is gone, or has another type.", column));
      // A table has no commit for a batch without changes to it, and commits before the checkpoint does.
      return std::make_unique<LakeView>(site_, options_, *log, schema,
                                        std::max(state_.checkpoint.position, stamp.position));
    });
  }

 private:
  const Options& options_;
  Site site_;
  LakeState state_;
};

}  // namespace

std::unique_ptr<Inspector> make_inspector(const Options& options, const std::stop_token& stop) {
  return std::make_unique<LakeInspector>(options, stop);
}

}  // namespace tc::lake
