#include "sources/sqlserver/source.h"

#include "sources/sqlserver/capture/file_capture.h"
#include "sources/sqlserver/capture/file_checks.h"
#include "sources/sqlserver/capture/file_listing.h"
#include "sources/sqlserver/capture/server_capture.h"
#include "sources/sqlserver/replay/position.h"

namespace tc::mssql {
namespace {

/// It creates nothing in the source, and holds none of its log.
class SqlServerSource final : public Source {
 public:
  explicit SqlServerSource(Options options) : options_(std::move(options)) {}

  SourceReport check(const std::optional<PipelineState>& stored, std::stop_token stop) override {
    return (is_live() ? check_server : check_files)(options_, stored, stop);
  }
  /// Its findings leave their fixes to a person.
  void execute(const std::string& /*statement*/) override {}

  void conceal(const IsMasked& /*is_masked*/) override { memory_.starts_at_end = true; }
  [[nodiscard]] bool gives_past_schemas() const override { return true; }
  void require_new_start(const Checkpoint& checkpoint) override {
    if (!is_live() && !checkpoint.resume.empty()) require_later_files(options_, checkpoint);
  }

  std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return is_live() ? open_server(options_, state, stop) : open_files(options_, state, memory_, stop);
  }
  std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    return open(state, stop);
  }
  void list_changes(LogSink& sink, std::stop_token stop) override {
    (is_live() ? list_server : list_files)(options_, sink, stop);
  }

  LogGauges gauges(const Checkpoint& checkpoint) override {
    return is_live() || checkpoint.resume.empty() ? LogGauges() : gauge_files(options_, checkpoint);
  }
  [[nodiscard]] std::string describe(Position position) const override { return lsn_of(position).text(); }

 private:
  [[nodiscard]] bool is_live() const { return options_.files.empty(); }

  Options options_;
  FileMemory memory_;
};

}  // namespace

std::unique_ptr<Source> make_source(Options options) {
  return std::make_unique<SqlServerSource>(std::move(options));
}

}  // namespace tc::mssql
