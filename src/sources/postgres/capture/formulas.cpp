#include "sources/postgres/capture/formulas.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "clients/postgres/types.h"
#include "io/log.h"
#include "sources/postgres/decode/values.h"

namespace tc::pgsource {
namespace {

constexpr Oid kBpchar = 1042;
constexpr Oid kVarcharOid = 1043;
/// A new type or function leaves most rows stale, and to evaluate all would take far longer than to copy
/// them.
constexpr int kSampledRows = 1000;

/// Text that may be undecodable travels as bytes, in both directions.
bool is_raw_text(const Schema& schema, std::size_t column) {
  return schema.may_be_undecodable && schema.columns[column].kind == Kind::text;
}

pg::KindType wire_type(const Schema& schema, std::size_t column) {
  return pg::type_of(is_raw_text(schema, column) ? Kind::binary : schema.columns[column].kind);
}

/// The expression as a value of its column. Its text leaves out the cast that the server adds.
std::string assigned(const Attribute& generated) {
  // An explicit cast would cut short a value that is too long, where reading a virtual column fails.
  if (generated.type == kVarcharOid || generated.type == kBpchar) {
    return std::format("pg_catalog.{0}(({1})::pg_catalog.{0}, {2}, false)",
                       generated.type == kVarcharOid ? "varchar" : "bpchar", generated.expression,
                       generated.modifier);
  }
  return std::format("({})::{}", generated.expression, generated.declared_type);
}

/// A binary array for each input.
std::vector<pg::Parameter> input_arrays(const Schema& schema, const Formula& formula,
                                        std::span<const std::string> rows) {
  std::vector<pg::Parameter> arrays;
  arrays.reserve(formula.inputs.size());
  for (const std::size_t input : formula.inputs) {
    arrays.push_back(
        {.bytes = pg::array_header(wire_type(schema, input).oid, rows.size()), .is_binary = true});
  }
  std::vector<Cell> cells;
  for (const std::string& row : rows) {
    split_row(row, cells);
    for (const auto& [array, cell] : std::views::zip(arrays, cells)) array.bytes += cell.packed();
  }
  return arrays;
}

class ServerEvaluator final : public Evaluator {
 public:
  ServerEvaluator(const pg::Endpoint& endpoint, const Charset& charset, std::stop_token stop)
      : endpoint_(endpoint), charset_(charset), stop_(std::move(stop)) {}

  bool evaluate(const Schema& schema, const Formula& formula, std::span<const std::string> rows,
                const std::function<void(std::string_view)>& on_cell) override {
    try {
      if (!connection_) connect();
      std::string cell;
      connection_->query_each(formula.query, input_arrays(schema, formula, rows), [&](auto value) {
        cell.clear();
        if (!value) {
          append_big_endian(cell, Cell::kNull);
        } else if (is_raw_text(schema, formula.column)) {
          append_cell_with(cell, [&] { charset_.of(schema).append(*value, cell); });
        } else {
          require_encoded(schema.columns[formula.column].kind, *value);
          append_cell(cell, *value);
        }
        on_cell(cell);
      });
      return true;
    } catch (const pg::ServerError& error) {
      // The follower would take a ServerError for the log's own, and go on.
      if (!connection_ ||
          (error.kind() == ErrorKind::transient && error.sqlstate() != pg::sqlstate::kQueryCanceled))
        throw Error(error.kind(), error.what(), error.fix());
      warn_once(schema, formula, error.what(), error.fix());
      return false;
    }
  }

  void note_missing_input(const Schema& schema, const Formula& formula) override {
    warn_once(
        schema, formula, "An update left a large value that it reads out of the log.",
        std::format("To spare the table a copy for each such update: before PostgreSQL 18, run ALTER TABLE "
                    "{} REPLICA IDENTITY FULL, or that for each partition. From 18, make the column a "
                    "stored one, and publish it.",
                    pg::identifier(schema.name)));
  }

 private:
  void connect() {
    // Every table waits while an expression runs.
    connection_ = std::make_unique<pg::Connection>(
        endpoint_, stop_,
        "SET default_transaction_read_only = on; SET lock_timeout = '2s'; SET statement_timeout = '1min';");
    connection_->set_patience(2min);
  }

  void warn_once(const Schema& schema, const Formula& formula, std::string_view cause,
                 const std::string& fix) {
    const std::string message = std::format("The generated column {} of {} cannot be evaluated. {}",
                                            schema.columns[formula.column].name, schema.name.text(), cause);
    if (warned_.insert(message).second) log::warning(message, {.table = schema.name.text(), .fix = fix});
  }

  const pg::Endpoint& endpoint_;
  const Charset& charset_;
  std::stop_token stop_;
  std::unique_ptr<pg::Connection> connection_;
  std::set<std::string> warned_;
};

}  // namespace

Formula make_formula(const Schema& schema, const Relation& leaf, const Attribute& generated) {
  const auto column_of = [&](const Attribute& attribute) {
    return static_cast<std::size_t>(std::ranges::find(schema.columns, attribute.name, &Column::name) -
                                    schema.columns.begin());
  };
  Formula formula{.column = column_of(generated)};
  std::vector<std::string> arrays;
  std::vector<std::string> inputs;
  for (const Attribute& input : leaf.attributes) {
    if (!std::ranges::contains(generated.inputs, input.number)) continue;
    const std::size_t column = formula.inputs.emplace_back(column_of(input));
    std::string value = std::format("i{}", formula.inputs.size());
    arrays.push_back(
        std::format("unnest(${}::{}[]) AS {}", formula.inputs.size(), wire_type(schema, column).name, value));
    if (is_raw_text(schema, column)) {
      value = std::format(
          "CASE WHEN substr({0}, 1, 1) = '\\xff' THEN convert_from(substr({0}, 2), 'SQL_ASCII') "
          "ELSE convert_from({0}, 'UTF8') END",
          value);
    }
    inputs.push_back(std::format("({})::{}{}{} AS {}", value, input.declared_type,
                                 input.effective_collation.empty() ? "" : " COLLATE ",
                                 input.effective_collation, pg::identifier(input.name)));
  }
  // The one system column that an expression may read.
  if (generated.expression.contains("tableoid"))
    inputs.push_back(std::format("{}::oid AS tableoid", leaf.oid));

  std::string result = "v";
  if (schema.columns[formula.column].kind == Kind::text) result = pg::output_text(result);
  if (is_raw_text(schema, formula.column)) result = std::format("convert_to({}, 'SQL_ASCII')", result);
  // OFFSET keeps the planner from repeating a cast or the expression at each mention.
  formula.query =
      std::format("SELECT {} FROM (SELECT {} AS v FROM (SELECT {} FROM (SELECT {}) a OFFSET 0) i OFFSET 0) r",
                  result, assigned(generated), absl::StrJoin(inputs, ", "), absl::StrJoin(arrays, ", "));
  return formula;
}

void require_fresh_values(pg::Connection& connection, const Schema& schema, const Relation& leaf,
                          const Formula& formula) {
  const Attribute& generated =
      *std::ranges::find(leaf.attributes, schema.columns[formula.column].name, &Attribute::name);
  if (generated.is_virtual || formula.inputs.empty()) return;
  const std::string table = pg::identifier(leaf.name);
  const std::string query = std::format(
      "SAVEPOINT fresh; SELECT FROM (SELECT ROW({})::text <> ROW({})::text COLLATE \"C\" AS is_stale "
      "FROM ONLY {} LIMIT {}) s WHERE is_stale",
      pg::identifier(generated.name), assigned(generated), table, kSampledRows);
  bool is_stale = false;
  try {
    is_stale = !connection.run(query, pg::Rows::users).empty();
  } catch (const pg::ServerError& error) {
    // An expression that fails gives a change no wrong value: it has the table copied again.
    if (error.kind() == ErrorKind::transient) throw;
  }
  // A snapshot that was exported before it stays so.
  connection.run("ROLLBACK TO fresh; RELEASE fresh");
  if (!is_stale) return;
  throw TableError(
      schema.name,
      std::format(
          "The generated column {} of {} holds values that its expression no longer gives, as after a "
          "change to its type or to a function. Updates of those rows could not be followed.",
          generated.name, schema.name.text()),
      std::format(
          "Have the source compute them anew, as UPDATE {0} SET {1} = {1} does, and resync the table.", table,
          pg::identifier(schema.columns[formula.inputs.back()].name)));
}

std::unique_ptr<Evaluator> make_evaluator(const pg::Endpoint& endpoint, const Charset& charset,
                                          std::stop_token stop) {
  return std::make_unique<ServerEvaluator>(endpoint, charset, std::move(stop));
}

}  // namespace tc::pgsource
