#include "sources/postgres/source.h"

#include <algorithm>

#include "io/crash_point.h"
#include "sources/postgres/capture/capture.h"
#include "sources/postgres/capture/control.h"
#include "sources/postgres/capture/listing.h"
#include "sources/postgres/capture/publication.h"
#include "sources/postgres/capture/server_checks.h"
#include "sources/postgres/capture/slot.h"

namespace tc::pgsource {
namespace {

class PostgresSource final : public Source {
 public:
  explicit PostgresSource(Options options) : options_(std::move(options)) {}

  SourceReport check(const std::optional<PipelineState>& stored, std::stop_token stop) override {
    return Control(options_.endpoint, stop).with([&](pg::Connection& connection) {
      const Catalog catalog = CatalogReader(options_, read_charset(connection)).read(connection);
      const Slot slot(connection, options_.pipeline);
      const std::optional<Slot::State> slot_state = slot.state(connection);
      SourceReport report{.findings = check_server(connection, options_, catalog, !slot_state),
                          .database_identity = database_identity(connection)};
      std::string database;
      if (std::ranges::all_of(report.findings, &Finding::is_warning)) {
        try {
          Walsender walsender(options_.endpoint, stop);
          if (stored)
            database =
                Resume{.system = walsender.identify().identifier, .database = slot.database()}.source();
          if (stored && !stored->checkpoint.resume.empty()) {
            slot.require_no_gap(connection, walsender, *stored, /*may_be_ahead=*/stored->is_owned);
            require_same_publication(options_, catalog.publication,
                                     Resume::parse(stored->checkpoint.resume).publication_stamp);
          }
        } catch (const Error& error) {
          if (error.kind() == ErrorKind::transient) throw;
          report.findings.push_back(Finding::of(error));
        }
      }
      if (!stored && slot_state) {
        report.findings.push_back(not_ours("replication slot " + slot.name()));
      } else if (!stored && options_.owns_publication() && catalog.publication) {
        report.findings.push_back(not_ours("publication " + options_.own_publication()));
      }
      report.findings.append_range(catalog.findings);
      for (const ChosenTable& table : catalog.tables) {
        report.tables.push_back(table.reported(database));
        report.tables.back().schema = std::make_shared<const Schema>(table.schema);
      }
      return report;
    });
  }

  void execute(const std::string& statement) override {
    Control(options_.endpoint, {}).with([&](pg::Connection& connection) { connection.run(statement); });
  }

  void conceal(const IsMasked& is_masked) override { options_.is_masked = is_masked; }

  std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return open_capture(options_, Role::owner, state, stop);
  }

  std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    return open_capture(options_, Role::observer, state, stop);
  }

  void list_changes(LogSink& sink, std::stop_token stop) override { list_slot(options_, sink, stop); }

  LogGauges gauges(const Checkpoint& checkpoint) override {
    pg::Connection connection(options_.endpoint, {});
    return Slot(connection, options_.pipeline).gauges(connection, lsn_of(checkpoint.position));
  }

  [[nodiscard]] std::string describe(Position position) const override { return lsn_text(lsn_of(position)); }

  std::optional<Finding> drop(const std::optional<Checkpoint>& stored) override {
    return Control(options_.endpoint, {}).with([&](pg::Connection& connection) -> std::optional<Finding> {
      const Slot slot(connection, options_.pipeline);
      if (stored && !stored->resume.empty()) {
        const std::optional<Slot::State> state = slot.state(connection);
        require_same_database(connection, slot, *stored, state.has_value());
        if (state && state->confirmed > lsn_of(stored->position)) return taken_over(slot);
      }
      if (stored) slot.evict_user(connection);
      if (const auto state = slot.state(connection); state && state->user != 0) {
        throw Error(ErrorKind::needs_operator,
                    std::format("The replication slot {} is in use by process {} of the source.", slot.name(),
                                state->user),
                    "Stop the pipeline of the same name that reads it, or give this one another name.");
      }
      slot.drop(connection);
      crash_point(Step::slot_dropped);
      if (options_.publication != options_.own_publication())
        drop_publication(connection, options_.own_publication());
      return std::nullopt;
    });
  }

 private:
  /// The right to a walsender may have gone with the slot.
  void require_same_database(pg::Connection& connection, const Slot& slot, const Checkpoint& stored,
                             bool has_slot) const {
    Resume resume;
    try {
      resume = Resume::parse(stored.resume);
    } catch (const Gap&) {
      resume = {};  // another product's, or damaged
    }
    const auto is_same_server = [&] {
      if (connection.run("SELECT WHERE has_function_privilege('pg_control_system()', 'EXECUTE')").empty())
        return !has_slot || Walsender(options_.endpoint, {}).identify().identifier == resume.system;
      const std::int64_t system =
          connection.run("SELECT * FROM pg_control_system()").front().number("system_identifier");
      return std::to_string(static_cast<std::uint64_t>(system)) == resume.system;
    };
    if (slot.database() == resume.database && is_same_server()) return;
    throw Error(ErrorKind::needs_operator,
                "The source is another database than the one that this pipeline has copied, which may still "
                "keep its log for it. Nothing was removed.",
                "Correct source.url. If that database is gone, run `twincommit drop --yes --force`.");
  }

  [[nodiscard]] static Finding taken_over(const Slot& slot) {
    return {.cause = std::format("The replication slot {} stays, as it is past the checkpoint: a pipeline of "
                                 "the same name has taken it over, or the target was rolled back.",
                                 slot.name()),
            .fix = "If no other pipeline needs it, run `twincommit drop --yes` once more."};
  }

  [[nodiscard]] static Finding not_ours(const std::string& object) {
    return {.cause =
                std::format("The source already has the {}, but the target has no state for "
                            "it: the target was wiped or rolled back, or another pipeline has the same name.",
                            object),
            .fix = "Give this pipeline another name, or run `twincommit resync --all` to take that over."};
  }

  Options options_;
};

}  // namespace

std::unique_ptr<Source> make_source(Options options) {
  return std::make_unique<PostgresSource>(std::move(options));
}

}  // namespace tc::pgsource
