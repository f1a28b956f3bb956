#include "sources/db2/source.h"

#include "sources/db2/capture/capture.h"
#include "sources/db2/live/server.h"

namespace tc::db2 {
namespace {

/// It creates nothing in the source, and holds none of its log.
class Db2Source final : public Source {
 public:
  explicit Db2Source(Options options) : options_(std::move(options)) {}

  SourceReport check(const std::optional<PipelineState>& stored, std::stop_token stop) override {
    return check_server(options_, stored, stop);
  }
  void execute(const std::string& statement) override { Server(options_, {}).execute(statement); }
  /// A rule may be for a column that the catalog no longer has.
  void conceal(const IsMasked& /*is_masked*/) override { options_.has_column_rules = true; }
  [[nodiscard]] bool gives_past_schemas() const override { return true; }

  std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return open_server(options_, state, stop);
  }
  std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    return open(state, stop);
  }
  void list_changes(LogSink& sink, std::stop_token stop) override { list_server(options_, sink, stop); }

  LogGauges gauges(const Checkpoint& /*checkpoint*/) override { return {}; }
  [[nodiscard]] std::string describe(Position position) const override { return Lri::of(position).text(); }

 private:
  Options options_;
};

}  // namespace

std::unique_ptr<Source> make_source(Options options) {
  return std::make_unique<Db2Source>(std::move(options));
}

}  // namespace tc::db2
