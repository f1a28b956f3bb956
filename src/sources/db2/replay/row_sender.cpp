#include "sources/db2/replay/row_sender.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <ranges>

namespace tc::db2 {
namespace {

constexpr const char* kHalfOfOverflow = "a row that overflows its page lacks one of its records";
/// What a cell holds, and PostgreSQL takes.
constexpr std::size_t kLargestValueBytes = 1000 * kMiB;

bool has_form(std::string_view row, RowForm form) { return !row.empty() && form_of(row) == form; }

}  // namespace

RowSender::RowSender(bool is_listing, std::function<void(const Change&)> on_change)
    : is_listing_(is_listing),
      on_change_(std::move(on_change)),
      order_(on_change_, [this](SchemaNumber schema) {
        for (const Unfinished& state : unfinished_) {
          if (state.table->schema->number == schema)
            add_trouble(state.entry, std::string(KeyOrder::kLoss), /*is_malformed=*/false);
        }
      }) {}

void RowSender::add_trouble(const Entry& entry, std::string what, bool is_malformed) {
  transaction_->add(
      {.part = entry.part, .lri = entry.lri, .what = std::move(what), .is_malformed = is_malformed});
}

void RowSender::send(Transaction& transaction, absl::FunctionRef<const Table*(TableId)> table_of) {
  transaction_ = &transaction;
  unfinished_.clear();
  order_.begin(transaction.has_inserts && transaction.has_other_changes);
  transaction.entries.consume([&](const Entry& entry, std::string_view bytes) {
    const Table* table = table_of(entry.part);
    if (table == nullptr) return;
    Unfinished& state = unfinished_of(*table);
    state.entry = entry_ = entry;
    try {
      if (entry.is_row())
        return take_row(state, bytes.substr(0, entry.old_size), bytes.substr(entry.old_size));
      take_out_of_row(state.outside, bytes);
    } catch (const Malformed& fault) {
      add_trouble(entry, fault.what(), /*is_malformed=*/true);
    } catch (const Untold& fault) {
      add_trouble(entry, fault.what(), /*is_malformed=*/false);
    }
  });
  order_.finish();
  for (const Unfinished& state : unfinished_) {
    if (state.home || state.old_overflow || state.new_overflow)
      add_trouble(state.entry, kHalfOfOverflow, /*is_malformed=*/false);
    if (!state.outside.columns.empty())
      add_trouble(state.entry, "out-of-row data is followed by no row", /*is_malformed=*/false);
  }
}

RowSender::Unfinished& RowSender::unfinished_of(const Table& table) {
  for (Unfinished& state : unfinished_ | std::views::reverse) {
    if (state.table == &table) return state;
  }
  return unfinished_.emplace_back(&table);
}

void RowSender::take_out_of_row(OutOfRow& outside, std::string_view bytes) const {
  const Work::Kind kind = entry_.work();
  if (kind == Work::Kind::out_of_row) return outside.columns.clear();
  const auto [found, is_first] = outside.columns.try_emplace(entry_.column);
  OutOfRow::Value& value = found->second;
  if (kind == Work::Kind::lob_kept && is_first) {
    value.state = OutOfRow::State::kept;
  } else if (kind == Work::Kind::lob_data && value.state == OutOfRow::State::given &&
             value.bytes.size() < kLargestValueBytes) {
    value.bytes += bytes;
  } else {
    value = {.state = OutOfRow::State::untold};
  }
}

void RowSender::take_row(Unfinished& state, std::string_view old_row, std::string_view new_row) {
  if (has_form(old_row, RowForm::internal) || has_form(new_row, RowForm::internal)) return;
  const Rid rid = entry_.rid;
  const auto hold = [&](auto& slot, auto value) {
    if (std::exchange(slot, std::move(value))) throw Untold(kHalfOfOverflow);
  };
  if (has_form(old_row, RowForm::pointer) || has_form(new_row, RowForm::pointer)) {
    hold(state.home, std::pair(HeldImage{rid, std::string(old_row)}, HeldImage{rid, std::string(new_row)}));
  } else if (old_row.empty() && has_form(new_row, RowForm::overflow)) {
    hold(state.new_overflow, HeldImage{rid, std::string(new_row)});
  } else if (new_row.empty() && has_form(old_row, RowForm::overflow)) {
    hold(state.old_overflow, HeldImage{rid, std::string(old_row)});
  } else {
    if (state.home || state.old_overflow || state.new_overflow) throw Untold(kHalfOfOverflow);
    return send_row(state, {.rid = rid, .row = old_row}, {.rid = rid, .row = new_row});
  }

  if (!state.home) return;
  auto& [old_home, new_home] = *state.home;
  const bool was_away = has_form(old_home.row, RowForm::pointer);
  const bool is_away = has_form(new_home.row, RowForm::pointer);
  if ((was_away && !state.old_overflow) || (is_away && !state.new_overflow)) return;
  const HeldImage before =
      was_away ? std::exchange(state.old_overflow, {}).value_or(HeldImage()) : std::move(old_home);
  const HeldImage after =
      is_away ? std::exchange(state.new_overflow, {}).value_or(HeldImage()) : std::move(new_home);
  state.home.reset();
  send_row(state, {.rid = before.rid, .row = before.row}, {.rid = after.rid, .row = after.row});
}

KeyOrder::Hash RowSender::hash_of_key(const Table& table, Row row) {
  KeyOrder::Hash hash = table.schema->number;
  if (row.empty()) return hash;
  split_row(row, cells_);
  for (const std::size_t at : table.schema->key) hash = absl::HashOf(hash, cells_[at].packed());
  return hash;
}

void RowSender::send_row(Unfinished& state, Image before, Image after) {
  const Table& table = *state.table;
  const bool has_key = !table.schema->key.empty();
  const OutOfRow outside = std::exchange(state.outside, {});
  const auto require_row = [&](RowEncoder::Lacks lacks) {
    if (!is_listing_ && (has_key ? lacks.key : lacks.any))
      throw Untold(
          "a change does not tell which row it hits, as a value of its key, or of a table without one, lies "
          "outside the row");
  };
  Change change{.op = before.row.empty()  ? Op::insert
                      : after.row.empty() ? Op::remove
                                          : Op::update,
                .schema = table.schema->number};
  encoder_.split(table, before.row, after.row);
  const bool may_move = change.op == Op::update && encoder_.may_change_key();
  if (change.op != Op::remove) {
    require_row(encoder_.encode_new(outside, after_));
    change.after = after_;
  }
  if (change.op == Op::remove || may_move || (change.op == Op::update && (!has_key || is_listing_))) {
    require_row(encoder_.encode_old(/*nulls_unknown=*/!is_listing_, before_));
    change.before = before_;
  }
  if (is_listing_ || !has_key || (!may_move && !order_.is_watching())) return on_change_(change);
  const KeyOrder::Hash key = hash_of_key(table, change.after);
  // A row goes by the place of its image, which its next record names.
  order_.add(change, {.row = absl::HashOf(entry_.part, before.row.empty() ? after.rid : before.rid),
                      .before = change.before.empty() ? key : hash_of_key(table, change.before),
                      .after = key,
                      .new_row = absl::HashOf(entry_.part, after.rid)});
}

}  // namespace tc::db2
