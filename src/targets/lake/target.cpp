#include "targets/lake/target.h"

#include <algorithm>
#include <filesystem>
#include <future>

#include "io/file.h"
#include "io/side_by_side.h"
#include "targets/lake/inspector.h"
#include "targets/lake/maintenance/schedule.h"
#include "targets/lake/placement.h"
#include "targets/lake/requests.h"
#include "targets/lake/site.h"
#include "targets/lake/state.h"
#include "targets/lake/writer.h"

namespace tc::lake {
namespace {

class LakeTarget final : public Target {
 public:
  explicit LakeTarget(Options options) : options_(std::move(options)) {}

  Findings check(const TargetCheck& request, std::stop_token stop) override {
    const Site site(options_, stop);
    // A lack of access also fails the reading, in words that help less.
    auto refusals =
        std::async(site.store().requests_at_once() > 1 ? std::launch::async : std::launch::deferred,
                   [&] { return refusals_of(site, request.tables); });
    try {
      prove_write_access(site.store());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::transient) throw;
      return {Finding::of(error)};
    }
    return refusals.get();
  }

  [[nodiscard]] std::string advice() const override {
    if (options_.format == Format::parquet)
      return "Readers: any that reads Parquet. They can see part of a batch.";
    if (options_.format == Format::iceberg) {
      const std::string readers =
          options_.format_version == 2
              ? "Readers: Spark, Trino, DuckDB and pyiceberg. Databricks needs `format_version: 3`."
              : "Readers: Databricks, Spark, pyiceberg, and recent releases of Trino and DuckDB.";
      return options_.catalog.type == CatalogType::none ? readers + " Trino and Databricks need a catalog."
                                                        : readers;
    }
    const std::string others = "Readers: Spark, Databricks, Trino, DuckDB, deltalake";
    if (options_.compatibility == Compatibility::synapse)
      return others + ", Fabric and Synapse serverless SQL.";
    if (options_.compatibility == Compatibility::fabric)
      return others + " and Fabric. Synapse serverless SQL needs `compatibility: synapse`.";
    return others +
           " and Fabric's Spark. Fabric's SQL endpoint needs `compatibility: fabric`, and Synapse serverless "
           "SQL `synapse`.";
  }

  void execute(const std::string& /*statement*/) override {
    throw std::logic_error("a lake's findings have no statements");
  }

  std::optional<PipelineState> load(std::stop_token stop) override {
    const std::unique_ptr<ObjectStore> store = options_.open_store(stop);
    const LakeState stored(*store, options_);
    if (!stored.exists()) return std::nullopt;
    PipelineState state = stored.pipeline_state();
    state.is_owned = Lease::is_held(*store, options_);
    return state;
  }

  std::unique_ptr<Inspector> inspect(std::stop_token stop) override { return make_inspector(options_, stop); }

  void request_resync(std::span<const TableName> tables) override {
    std::vector<TableRecord> records = load({}).value_or(PipelineState()).tables;
    std::erase_if(records,
                  [&](const TableRecord& record) { return !std::ranges::contains(tables, record.name); });
    for (TableRecord& record : records) ++record.resyncs_requested;
    Requests(*options_.open_store({}), options_).add(records);
  }

  std::string request_maintenance() override {
    if (options_.format == Format::parquet) return {};
    return Schedule(*options_.open_store({}), options_).request();
  }

  std::optional<Findings> maintenance_outcome(const std::string& ticket) override {
    return Schedule(*options_.open_store({}), options_).take_answer(ticket);
  }

  std::unique_ptr<Writer> acquire(std::stop_token stop) override {
    std::unique_ptr<Lease> lease = Lease::try_take(options_, stop, watch_);
    return lease ? make_writer(options_, std::move(lease), stop) : nullptr;
  }

 private:
  [[nodiscard]] Findings refusals_of(const Site& site, const std::vector<SchemaPtr>& tables) const {
    const std::int64_t pipeline = LakeState(site.store(), options_).pipeline;
    Claims claims(options_);
    std::vector<std::optional<Finding>> refusals;
    refusals.reserve(tables.size());
    for (const SchemaPtr& schema : tables) refusals.push_back(claims.claim(schema->name));
    side_by_side(refusals.size(), kRequestsAtOnce, [&](std::size_t at) {
      if (!refusals[at])
        refusals[at] =
            refusal_of(site.store(), *site.open_log(tables[at]->name), tables[at], pipeline, options_);
    });
    Findings findings;
    for (std::optional<Finding>& refusal : refusals) {
      if (refusal) findings.push_back(std::move(*refusal));
    }
    return findings;
  }

  void prove_write_access(ObjectStore& store) const {
    if (options_.account) return probe(store, options_.shared_folder());
    // In the nearest folder that exists, so that none is left behind.
    Options nearest = options_;
    nearest.root = nearest_existing(options_.root / options_.shared_folder());
    probe(*nearest.open_store({}), "");
  }

  static void probe(ObjectStore& store, const std::string& folder) {
    const std::string key = folder + "_twincommit_check_" + unique_name();
    std::ignore = store.create(key, key);
    store.remove(key);
  }

  Options options_;
  Lease::Watch watch_;
};

}  // namespace

std::unique_ptr<Target> make_target(Options options) {
  return std::make_unique<LakeTarget>(std::move(options));
}

}  // namespace tc::lake
