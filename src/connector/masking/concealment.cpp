#include "connector/masking/concealment.h"

#include <algorithm>
#include <mutex>

namespace tc {
namespace {

class Concealment {
 public:
  Concealment(const ColumnRules& rules, std::span<const StoredMaskMemory> recalled,
              std::shared_ptr<const std::atomic<bool>> has_passed_end)
      : rules_(rules), has_passed_end_(std::move(has_passed_end)) {
    for (const StoredMaskMemory& stored : recalled) {
      heirs_.insert_range(stored.memory.bequest.partitions);
      for (const auto& [id, pattern] : stored.memory.matched)
        (rules.holds(pattern) ? matched_ : lost_).emplace(stored.identity, id);
      for (const auto& [name, pattern] : stored.memory.last_names) {
        if (!rules.holds(pattern)) continue;
        names_.emplace(stored.name, name);
        names_by_identity_.emplace(stored.identity, name);
      }
    }
  }

  bool is_masked(const std::string& identity, const TableName& table, std::span<const std::string> partitions,
                 const Column& column) {
    const std::scoped_lock lock(mutex_);
    const auto names_it = [&](const ColumnRule& rule) { return rule.names(table, column.name); };
    const auto had_it = [&](const std::string& partition) {
      return names_by_identity_.contains({partition, column.name});
    };
    if (std::ranges::any_of(rules_.rules, names_it) || names_.contains({table, column.name}) ||
        (!names_.empty() && std::ranges::any_of(partitions, had_it)))
      matched_.emplace(identity, column.id);
    const bool has_rule = heirs_.contains(identity) || matched_.contains({identity, column.id});
    if (has_rule) heirs_.insert_range(partitions);
    return has_rule || (!*has_passed_end_ && lost_.contains({identity, column.id}));
  }

 private:
  /// Each is a table's identity and a column's id.
  using Columns = std::set<std::pair<std::string, std::uint32_t>>;

  const ColumnRules& rules_;
  std::shared_ptr<const std::atomic<bool>> has_passed_end_;
  std::mutex mutex_;
  std::set<std::string> heirs_;
  Columns matched_;
  Columns lost_;
  /// The last names of the matched columns.
  std::set<std::pair<TableName, std::string>> names_;
  std::set<std::pair<std::string, std::string>> names_by_identity_;
};

}  // namespace

IsMasked concealment(const ColumnRules& rules, std::span<const StoredMaskMemory> recalled,
                     std::shared_ptr<const std::atomic<bool>> has_passed_end) {
  return std::bind_front(&Concealment::is_masked,
                         std::make_shared<Concealment>(rules, recalled, std::move(has_passed_end)));
}

}  // namespace tc
