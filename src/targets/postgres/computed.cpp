#include "targets/postgres/computed.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <format>
#include <regex>

#include "clients/postgres/copy_out.h"
#include "clients/postgres/types.h"
#include "targets/postgres/ddl.h"
#include "targets/postgres/rescue.h"

namespace tc::pgtarget {
namespace {

/// As the server prints them. `~*` is also the end of ILIKE's operator. Patterns have classes such as \w.
constexpr auto kUsesOfCase = std::to_array<std::string_view>(
    {"upper(", "lower(", "initcap(", "casefold(", "to_tsvector(", "regexp_", " ~ ", " !~ ", "~* "});
constexpr auto kComparisons = std::to_array<std::string_view>(
    {" < ", " <= ", " > ", " >= ", " = ", " <> ", "~~ ", "LEAST(", "GREATEST("});
constexpr auto kUsesOfBytes = std::to_array<std::string_view>(
    {"md5(", "digest(", "hashtext", "octet_length(", "bit_length(", "ascii(", "::bytea"});
constexpr std::string_view kOmit = "or omit that column in source.columns.";

bool has_any(const std::string& expression, std::span<const std::string_view> uses) {
  return std::ranges::any_of(uses, [&](std::string_view use) { return expression.contains(use); });
}

bool goes_by_collation(const Column& generated) {
  // A function of the user's has its schema before it.
  static const std::regex own_function(R"(\."?[A-Za-z_][^ (]{0,63}\()");
  return has_any(generated.expression, kUsesOfCase) || has_any(generated.expression, kComparisons) ||
         std::regex_search(generated.expression, own_function);
}

bool has_same_bytes(std::string_view encoding, std::string_view other) {
  return encoding == other || (encoding == "SQL_ASCII" && other == "UTF8") ||
         (encoding == "UTF8" && other == "SQL_ASCII");
}

/// Whether its text goes by another collation than the database's.
bool is_collated(const Schema& schema, const Column& column) {
  const auto type = std::ranges::find(schema.user_types, column.user_type, &UserType::id);
  return !column.collation.empty() || (type != schema.user_types.end() && type->collations.contains(""));
}

/// Whether it may read, of that input, a type's part as UserType::collations names it. It does not if it only
/// selects other attributes of the input's own type.
bool may_read(const Column& generated, const Column& input, const UserType& type, std::string_view part) {
  if (part.empty() || input.user_type != type.id) return true;
  const std::string rest = absl::StrReplaceAll(
      generated.expression,
      {{std::format("({}).", input.name), "."}, {std::format("(\"{}\").", input.name), "."}});
  return rest == generated.expression || rest.contains(input.name) ||
         rest.contains(std::format(".{}", part.substr(0, part.rfind(" TYPE "))));
}

/// One that the column or a part of its values has, and the target has not. Else empty.
std::string missing_collation(pg::Connection& connection, const Schema& schema, const Column& generated,
                              const Column& column) {
  if (!column.collation.empty()) return has_collation(connection, column.collation) ? "" : column.collation;
  for (const UserType& type : schema.user_types) {
    for (const auto& [part, collation] : type.collations) {
      if (schema.uses(column, type) && may_read(generated, column, type, part) &&
          !has_collation(connection, collation))
        return collation;
    }
  }
  return {};
}

/// The cause goes on from the column's name.
std::optional<Finding> obstacle_in(pg::Connection& connection, const Schema& schema, const Column& generated,
                                   const Column& input) {
  // A range has a lower() and an upper() of its own.
  if (input.kind != Kind::text || input.declared_type.ends_with("range")) return std::nullopt;
  const std::string& expression = generated.expression;
  const std::string collation =
      goes_by_collation(generated) ? missing_collation(connection, schema, generated, input) : "";
  if (!collation.empty()) {
    return Finding{
        .cause = std::format("reads a text under the collation {}, which the target lacks.", collation),
        .fix = "Create that collation in the target"};
  }
  if (has_any(expression, kUsesOfBytes) && !has_same_bytes(schema.encoding, connection.server_encoding())) {
    return Finding{
        .cause = "depends on the bytes of a text, which the target encodes otherwise than the source.",
        .fix = "Use a target database with the source's encoding"};
  }
  if (!has_any(expression, kUsesOfCase) || is_collated(schema, input) || schema.case_rules.empty() ||
      expression.contains(input.name + " COLLATE "))
    return std::nullopt;
  if (const std::string own = pg::case_rules(connection); own.empty() || own == schema.case_rules)
    return std::nullopt;
  return Finding{
      .cause = "depends on the case of letters, which the target's locale maps otherwise than the source's.",
      .fix = "Use a target database with the source's locale"};
}

class CheckingLoader final : public Loader {
 public:
  CheckingLoader(std::unique_ptr<Loader> inner, const Schema& schema, std::atomic<std::uint64_t>& sum)
      : inner_(std::move(inner)), rescue_(schema), sum_(sum) {}

  void write(std::string_view rows) override {
    std::uint64_t sum = 0;
    while (!rows.empty()) {
      const Row row = split_row(rows, cells_);
      const std::string_view last = cells_.back().packed();
      // What is computed from a stand-in cannot be the source's.
      if (rescue_.count({&row, 1}) == 0) sum += pg::mixed(0, last);
      begin_row(rest_, cells_.size() - 1);
      rest_.append(row.begin() + kRowHeaderBytes, last.begin());
      rows.remove_prefix(row.size());
    }
    sum_ += sum;
    inner_->write(rest_);
    recycle(rest_, kMiB);
  }
  void finish() override { inner_->finish(); }

 private:
  std::unique_ptr<Loader> inner_;
  Rescue rescue_;
  std::atomic<std::uint64_t>& sum_;
  std::vector<Cell> cells_;
  std::string rest_;
};

}  // namespace

bool changes_computed(const Schema& schema, const Column& column, std::string_view type,
                      std::string_view collation) {
  return std::ranges::any_of(schema.computed, [&](const Column& generated) {
    const bool is_input = std::ranges::contains(generated.inputs, column.id);
    return ((is_input || generated.id == column.id) && type != column.declared_type) ||
           (is_input && collation != column.collation && goes_by_collation(generated));
  });
}

bool computes_by_order(const Schema& schema, const UserType& type, std::string_view part) {
  return std::ranges::any_of(schema.computed, [&](const Column& generated) {
    const auto is_such_input = [&](const Column& column) {
      return std::ranges::contains(generated.inputs, column.id) && schema.uses(column, type) &&
             may_read(generated, column, type, part);
    };
    return goes_by_collation(generated) && std::ranges::any_of(schema.columns, is_such_input);
  });
}

std::optional<Finding> obstacle_to_computing(pg::Connection& connection, const Schema& schema) {
  for (const Column& generated : schema.computed) {
    static const std::regex own_table(R"(\btableoid\b)");
    std::optional<Finding> found;
    if (std::regex_search(generated.expression, own_table))
      found = {.cause = "reads tableoid, which is another in the target.", .fix = "Exclude the table"};
    for (const Column& input : schema.columns) {
      if (!found && std::ranges::contains(generated.inputs, input.id))
        found = obstacle_in(connection, schema, generated, input);
    }
    if (!found) continue;
    return Finding{
        .cause = std::format("its generated column {} {}", pg::identifier(generated.name), found->cause),
        .fix = std::format("{}, {}", found->fix, kOmit)};
  }
  return std::nullopt;
}

std::unique_ptr<Loader> ComputedCheck::before(std::unique_ptr<Loader> loader, const Schema& schema) {
  return std::make_unique<CheckingLoader>(std::move(loader), schema, sum_);
}

void ComputedCheck::require_same(pg::Connection& connection, const Schema& schema,
                                 const TargetTable& table) const {
  const std::string rows =
      table.has_rescued ? std::format("{} WHERE {} IS NULL", table.only(), kRescuedColumn) : table.only();
  std::uint64_t sum = 0;
  pg::copy_out(connection, /*raw_text=*/false,
               std::format("SELECT {} FROM {}", pg::computed_text(schema), rows),
               [&](Row row) { sum += pg::mixed(0, row.substr(kRowHeaderBytes)); });
  if (sum == sum_) return;
  throw TableError(
      schema.name,
      std::format("The target computes other values for a generated column of {} than the source holds.",
                  schema.name.text()),
      std::format("If its type or a function has changed since the source stored them, set a column that it "
                  "reads to itself in all rows there. Otherwise give the target the source's functions, "
                  "locale and release, {} Then resync the table.",
                  kOmit));
}

}  // namespace tc::pgtarget
