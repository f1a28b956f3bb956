#include "sources/oracle/replay/row_sender.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <ranges>

namespace tc::oracle {
namespace {

constexpr const char* kLacksValue =
    "the redo lacks a new value: part of a LOB, a compressed row, or a default that older rows take";

/// A key has no NULL, so a row that holds no value is older than the column.
std::string_view key_value(const StoredColumn& column, const RowImage& row) {
  const RowImage::Value value = row[column.position];
  return value.bytes.empty() && value.origin != RowImage::Origin::unknown ? column.implied_default
                                                                          : value.bytes;
}

bool changes_key(const Table& table, const RowChange& change) {
  return std::ranges::any_of(table.schema->key, [&](std::size_t at) {
    return key_value(table.columns[at], change.before) != key_value(table.columns[at], change.after);
  });
}

KeyOrder::Hash hash_of_key(const Table& table, const RowImage& row) {
  KeyOrder::Hash hash = table.object;
  for (const std::size_t at : table.schema->key) hash = absl::HashOf(hash, key_value(table.columns[at], row));
  return hash;
}

}  // namespace

RowSender::RowSender(const Catalog& catalog, LobStore& lobs, bool is_listing, Outlets outlets)
    : catalog_(catalog),
      lobs_(lobs),
      is_listing_(is_listing),
      outlets_(std::move(outlets)),
      encoder_(lobs),
      order_(outlets_.on_change, [this](SchemaNumber schema) {
        for (const Table* table : tables_ | std::views::keys) {
          if (table->schema->number != schema) continue;
          add_trouble({.object = table->object, .spot = entry_.spot}, std::string(KeyOrder::kLoss),
                      /*is_malformed=*/false);
        }
      }) {}

void RowSender::add_trouble(const Entry& entry, std::string what, bool is_malformed) {
  transaction_->add(
      {.object = entry.object, .spot = entry.spot, .what = std::move(what), .is_malformed = is_malformed});
}

void RowSender::send(Transaction& transaction) {
  transaction_ = &transaction;
  tables_.clear();
  encoder_.begin_transaction(transaction.serial, transaction.last_rollback);
  order_.begin(transaction.has_inserts && transaction.has_other_changes);
  transaction.entries.consume([&](const Entry& entry, std::string_view bytes) {
    entry_ = entry;
    const Subject* subject = catalog_.of_object(entry.object);
    if (subject == nullptr || (subject->table != nullptr && !admits(*subject->table))) return;
    try {
      take(*subject, bytes.substr(0, entry.first_size), bytes.substr(entry.first_size));
    } catch (const Malformed& fault) {
      add_trouble(entry, fault.what(), /*is_malformed=*/true);
    } catch (const Untold& fault) {
      add_trouble(entry, fault.what(), /*is_malformed=*/false);
    }
  });
  send_held_insert();
  order_.finish();
  for (const ObjectId object : assembler_.finish())
    add_trouble({.object = object, .spot = entry_.spot}, "a row change lacks its last piece",
                /*is_malformed=*/true);
  for (const auto& [id, entry] : transaction.strays) {
    if (!lobs_.has_read_pages(id)) owed_lobs_.try_emplace(id, entry);
  }
  if (owed_lobs_.empty()) return;
  for (const Entry& entry : std::exchange(owed_lobs_, {}) | std::views::values)
    add_trouble(entry, "a LOB was written in part", /*is_malformed=*/false);
}

bool RowSender::admits(const Table& table) {
  for (const auto& [known, is_admitted] : tables_ | std::views::reverse) {
    if (known == &table) return is_admitted;
  }
  return tables_.emplace_back(&table, outlets_.admit(table)).second;
}

void RowSender::take(const Subject& subject, std::string_view first, std::string_view second) {
  const Dialect dialect = transaction_->dialect_at(entry_.spot);
  const auto visit = [&](const RowChange& change) {
    if (subject.table == nullptr) return outlets_.on_dictionary_change(subject.sys, change);
    send_row(*subject.table, change);
  };
  switch (entry_.kind) {
    case Entry::Kind::row:
      return assembler_.add(entry_.object, Fields(first, dialect), Fields(second, dialect), visit);
    case Entry::Kind::index_row:
      return assembler_.add_indexed(entry_.redo_code, Fields(first, dialect), Fields(second, dialect),
                                    subject.table->schema->key.size(), visit);
    case Entry::Kind::lob_write:
      // It can also come just after its row.
      if (const auto id = from_bytes<LobId>(first);
          subject.table != nullptr && !std::ranges::contains(encoder_.written_lobs(), id))
        owed_lobs_.try_emplace(id, entry_);
      return;
    case Entry::Kind::loaded_block:
      loaded_.statement = Statement::insert;
      try {
        LoadedBlock(Fields(first, dialect))
            .for_each_row(entry_.address.block, subject.table->has_row_scns,
                          [&](RowAddress address, auto values) {
                            loaded_.address = address;
                            loaded_.after.assign(values);
                            visit(loaded_);
                          });
      } catch (const Malformed& fault) {
        throw Untold(fault.what());
      }
  }
}

RowEncoder::Lacks RowSender::encode_after(const Table& table, const RowChange& change) {
  const RowEncoder::Lacks lacks = encoder_.encode_after(table, change, after_);
  for (const LobId& id : encoder_.written_lobs()) owed_lobs_.erase(id);
  return lacks;
}

KeyOrder::Keys RowSender::keys_of(const Table& table, const RowChange& change) const {
  return {.row = absl::HashOf(entry_.object, change.address.block, change.address.slot),
          .before = change.statement == Statement::insert ? 0 : hash_of_key(table, change.before),
          .after = change.statement == Statement::remove ? 0 : hash_of_key(table, change.after)};
}

void RowSender::send_row(const Table& table, const RowChange& change) {
  if (held_.table != nullptr && folds_into_insert(table, change)) return;
  send_held_insert();
  const bool has_key = !table.schema->key.empty();
  const bool is_update = change.statement == Statement::update;
  const bool moves = is_update && changes_key(table, change);
  const KeyOrder::Keys keys = moves || order_.is_watching() ? keys_of(table, change) : KeyOrder::Keys();
  Change sent{.op = is_update                               ? Op::update
                    : change.statement == Statement::insert ? Op::insert
                                                            : Op::remove,
              .schema = table.schema->number};
  const auto require_row = [&](RowEncoder::Lacks lacks) {
    if (is_listing_ || !(has_key ? lacks.key : lacks.any)) return;
    throw Untold(has_key ? "a change does not tell its row's key, as supplemental logging was off for it"
                         : "a change to a table without a key does not tell its whole row, for a LOB or as "
                           "supplemental logging was not of ALL columns");
  };
  if (sent.op != Op::remove) {
    const RowEncoder::Lacks lacks = encode_after(table, change);
    if (sent.op == Op::insert && std::ranges::any_of(table.columns, &StoredColumn::is_lob)) {
      held_ = {.table = &table,
               .entry = entry_,
               .address = change.address,
               .keys = keys,
               .row = std::move(after_)};
      return;
    }
    if (lacks.written) throw Untold(kLacksValue);
    require_row(lacks);
    sent.after = after_;
  }
  if (sent.op == Op::remove || (is_update && (moves || !has_key || is_listing_))) {
    require_row(encoder_.encode_before(table, change, /*nulls_unknown=*/!is_listing_, before_));
    sent.before = before_;
  }
  pass_on(table, sent, keys);
}

void RowSender::pass_on(const Table& table, const Change& change, KeyOrder::Keys keys) {
  if (keys.row == 0 || is_listing_ || table.schema->key.empty() || table.is_index_organized)
    return outlets_.on_change(change);
  order_.add(change, keys);
}

bool RowSender::folds_into_insert(const Table& table, const RowChange& change) {
  const auto is_kept = [&](const StoredColumn& column) {
    const RowImage::Value value = change.after[column.position];
    return column.is_lob || value.origin != RowImage::Origin::changed ||
           value.bytes == change.before[column.position].bytes;
  };
  const auto is_new_lob = [&](const StoredColumn& column) {
    return column.is_lob && change.after[column.position].origin == RowImage::Origin::changed;
  };
  if (change.statement != Statement::update || held_.entry.object != entry_.object ||
      held_.address != change.address || !std::ranges::all_of(table.columns, is_kept) ||
      std::ranges::none_of(table.columns, is_new_lob))
    return false;
  encode_after(table, change);
  std::vector<Cell> inserted;
  std::vector<Cell> updated;
  split_row(held_.row, inserted);
  split_row(after_, updated);
  std::string row;
  begin_row(row, inserted.size());
  for (std::size_t at = 0; at < inserted.size(); ++at) {
    const StoredColumn& column = table.columns[at];
    const bool is_same = updated[at].is_unchanged() &&
                         change.after[column.position].bytes == change.before[column.position].bytes;
    row += (is_new_lob(column) && !is_same ? updated : inserted)[at].packed();
  }
  held_.row = std::move(row);
  return true;
}

void RowSender::send_held_insert() {
  if (held_.table == nullptr) return;
  const HeldInsert held = std::exchange(held_, {});
  std::vector<Cell> cells;
  split_row(held.row, cells);
  if (std::ranges::any_of(cells, &Cell::is_unchanged))
    return add_trouble(held.entry, kLacksValue, /*is_malformed=*/false);
  pass_on(*held.table, {.op = Op::insert, .schema = held.table->schema->number, .after = held.row},
          held.keys);
}

}  // namespace tc::oracle
