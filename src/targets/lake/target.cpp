#include "targets/lake/target.h"

#include <algorithm>
#include <filesystem>

#include "io/file.h"
#include "targets/lake/placement.h"
#include "targets/lake/state.h"
#include "targets/lake/writer.h"

namespace tc::lake {
namespace {

class LakeTarget final : public Target {
 public:
  explicit LakeTarget(Options options) : options_(std::move(options)) {}

  Findings check(const TargetCheck& request, std::stop_token stop) override {
    const std::unique_ptr<ObjectStore> store = options_.open_store(stop);
    try {
      prove_write_access(*store);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::transient) throw;
      return {{.cause = error.what(), .fix = error.fix()}};
    }
    const std::int64_t pipeline = LakeState(*store, options_).pipeline;
    Findings findings;
    std::map<std::string, TableName> folders;
    for (const SchemaPtr& schema : request.tables) {
      const auto [other, is_first] = folders.emplace(options_.table_folder(schema->name), schema->name);
      if (!is_first) {
        findings.push_back(shared_folder(other->second, schema->name));
      } else if (auto refusal = refusal_of(*open_log(*store, options_, schema->name), schema, pipeline,
                                           *store, options_)) {
        findings.push_back(std::move(*refusal));
      }
    }
    return findings;
  }

  [[nodiscard]] std::string advice() const override {
    if (options_.format == Format::parquet)
      return "Readers: any that reads Parquet. They can see part of a batch.";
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

  void request_resync(std::span<const TableName> tables) override {
    std::vector<TableRecord> records = load({}).value_or(PipelineState()).tables;
    std::erase_if(records,
                  [&](const TableRecord& record) { return !std::ranges::contains(tables, record.name); });
    for (TableRecord& record : records) ++record.resyncs_requested;
    Requests(*options_.open_store({}), options_).add(records);
  }

  std::unique_ptr<Writer> acquire(std::stop_token stop) override {
    std::unique_ptr<Lease> lease = Lease::try_take(options_, stop, watch_);
    return lease ? make_writer(options_, std::move(lease), stop) : nullptr;
  }

 private:
  void prove_write_access(ObjectStore& store) const {
    if (options_.account) return probe(store, options_.shared_folder());
    // In the nearest folder that exists, so that none is left behind.
    Options nearest = options_;
    nearest.root = nearest_existing(options_.root / options_.shared_folder());
    probe(*nearest.open_store({}), "");
  }

  static void probe(ObjectStore& store, const std::string& folder) {
    const std::string key = folder + "_twincommit_check_" + unique_name();
    store.put(key, key);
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
