#include "sources/oracle/source.h"

#include <format>

#include "sources/oracle/capture/file_capture.h"
#include "sources/oracle/capture/server_capture.h"
#include "sources/oracle/decode/position.h"
#include "sources/oracle/dictionary/dictionary_file.h"
#include "sources/oracle/live/server.h"

namespace tc::oracle {
namespace {

/// It creates nothing in the source, and holds none of its logs.
class OracleSource final : public Source {
 public:
  explicit OracleSource(Options options) : options_(std::move(options)) {}

  SourceReport check(const std::optional<PipelineState>& stored, std::stop_token stop) override {
    return is_live() ? check_server(options_, stored, stop) : check_files(options_, stored);
  }
  void execute(const std::string& statement) override { Server(options_, {}).execute(statement); }

  /// A rule may be for a column that the dictionary no longer has, so any table may have had a hidden value.
  void conceal(const IsMasked& /*is_masked*/) override { options_.has_column_rules = true; }
  [[nodiscard]] bool gives_past_schemas() const override { return true; }
  void require_new_start(const Checkpoint& checkpoint) override {
    if (!is_live() && !checkpoint.resume.empty()) require_first_files(options_, checkpoint);
  }

  std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return (is_live() ? open_server : open_files)(options_, state, stop);
  }
  std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    if (is_live()) return open_server(options_, state, stop);
    throw Error(ErrorKind::needs_operator,
                "Redo logs hold no table's rows, so there is nothing to compare the copies with.",
                "Only a pipeline that reads from source.url can be verified.");
  }
  void list_changes(LogSink& sink, std::stop_token stop) override {
    (is_live() ? list_server : list_files)(options_, sink, stop);
  }

  LogGauges gauges(const Checkpoint& checkpoint) override {
    return is_live() || checkpoint.resume.empty() ? LogGauges() : gauge_files(options_, checkpoint);
  }
  /// The SCN, and for a commit its thread and its place there, as two can share an SCN.
  [[nodiscard]] std::string describe(Position position) const override {
    if (position == position_after(scn_of(position))) return std::to_string(scn_of(position));
    return std::format("{}:{}.{}.{}.{}", scn_of(position), position.low >> 32U, position.low & UINT32_MAX,
                       position.tie >> 32U, position.tie & UINT32_MAX);
  }

 private:
  [[nodiscard]] bool is_live() const { return options_.files.empty(); }

  Options options_;
};

}  // namespace

std::unique_ptr<Source> make_source(Options options) {
  return std::make_unique<OracleSource>(std::move(options));
}

std::string export_dictionary(const Options& options) { return dictionary_text(current_dictionary(options)); }

}  // namespace tc::oracle
