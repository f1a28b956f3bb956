#include "sources/oracle/replay/replayer.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/log.h"
#include "sources/oracle/decode/position.h"

namespace tc::oracle {
namespace {

constexpr std::int64_t kMicrosecondsPerSecond = 1'000'000;
constexpr std::uint64_t kUsualBlockBytes = 8192;
constexpr std::string_view kOldDictionaryGone =
    "it was altered, and the dictionary from before that is no longer to be had";

bool is_among(const Place& place, std::span<const Place> unread) {
  return std::ranges::any_of(unread, [&](const Place& first) {
    return place.thread == first.thread &&
           std::pair(place.sequence, place.block) >= std::pair(first.sequence, first.block);
  });
}

}  // namespace

std::vector<SourceTable> reading_of(const Catalog& catalog) {
  std::vector<SourceTable> reading;
  for (const TablePtr& table : catalog.tables() | std::views::values) {
    reading.push_back({.schema = table->schema,
                       .identity = std::to_string(table->object),
                       .problem = catalog.problem(*table),
                       .lineage = table->fingerprint(),
                       .estimated_bytes = table->blocks * kUsualBlockBytes});
  }
  return reading;
}

Replayer::Replayer(Catalog& catalog, Merger& merger, SpoolBudget& budget, ReplayHost& host,
                   const ReplayRules& rules, std::span<const TableRecord> stored, LogSink& sink)
    : catalog_(catalog),
      merger_(merger),
      host_(host),
      rules_(rules),
      sink_(sink),
      recorder_(catalog, merger, budget, rules.start),
      lookahead_(catalog, merger,
                 rules.awaits_dictionary ? std::bind_front(&Replayer::await_logs, this) : Lookahead::Wait(),
                 rules.stop),
      sender_(catalog, recorder_.lobs(), rules.is_listing,
              {.admit = [this](const Table& table) { return admits(table); },
               .on_change = [this](const Change& change) { sink_.change(commit_.txn, change); },
               .on_dictionary_change =
                   [this](Sys table, const RowChange& change) { take_dictionary_change(table, change); }}),
      position_(rules.start),
      is_first_start_(rules.is_listing || rules.is_first_start) {
  if (rules.unknown_loads) recorder_.recall_loads(*rules.unknown_loads);
  for (const TableRecord& record : stored) lineages_[record.name] = record.lineage;
  send_tables();
  rules_.is_dictionary_exact = true;
}

void Replayer::send_tables() {
  std::vector<SourceTable> reading = reading_of(catalog_);
  schemas_.clear();
  for (auto&& [entry, table] : std::views::zip(reading, catalog_.tables() | std::views::values)) {
    schemas_[table->object] = table->schema->number;
    const std::string before = std::exchange(lineages_[table->name()], entry.lineage);
    if (before.empty()) continue;
    if (!table->is_same_object(before)) {
      entry.discontinuity = "another table took its name";
    } else if (!rules_.is_dictionary_exact && !table->continues(before)) {
      entry.discontinuity = kOldDictionaryGone;
      muted_.insert(table->object);
      host_.on_doubt(*table, entry.discontinuity);
    }
  }
  sink_.tables(std::move(reading));
}

bool Replayer::advance() {
  return merger_.advance([&](const Record& record) {
    recorder_.apply(record, [&](Transaction& transaction, const Record& at, const Vector* end) {
      commit(transaction, at, end);
    });
    if (&record.ref == record.write.write.records().data()) {
      clock_us_ = (record.write.write.clock_seconds() - catalog_.dictionary().facts.host_offset_seconds) *
                  kMicrosecondsPerSecond;
    }
  });
}

void Replayer::report_progress() {
  if (merger_.bound() == 0 || position_after(merger_.bound() - 1) <= position_) return;
  commit_ = {.position = position_after(merger_.bound() - 1),
             .time_us = clock_us_ != 0 ? clock_us_ : now_ms() * 1000};
  send_commit();
}

void Replayer::send_commit() {
  if (recorder_.take_news_of_loads()) host_.on_unknown_loads(recorder_.unknown_loads());
  cursor_ = bytes_of(host_.version());
  merger_.append_places(recorder_.cursor(), cursor_);
  merger_.append_unread_places(cursor_);
  sink_.commit(commit_, cursor_, unreadable_);
  unreadable_.clear();
  position_ = commit_.position;
}

void Replayer::commit(Transaction& transaction, const Record& record, const Vector* end) {
  const Position position = record.position();
  if (position <= rules_.start && !is_among(record.write.place, rules_.unread)) return;
  if (!transaction.has_begun) require_whole(transaction, record);
  if (transaction.is_empty()) return;
  if (position <= position_) {
    if (end == nullptr && position == position_) return;
    throw record.damaged(std::format("a commit at SCN {} comes after SCN {} has been passed", record.ref.scn,
                                     scn_of(position_)));
  }
  const std::int64_t clock = record.write.write.clock_seconds();
  const std::optional<std::int64_t> seconds = end == nullptr ? std::nullopt : end_seconds(*end, clock);
  commit_ = {.position = position,
             .txn = transaction.xid.number(),
             .time_us = seconds.value_or(clock - catalog_.dictionary().facts.host_offset_seconds) *
                        kMicrosecondsPerSecond};
  is_reloading_ =
      !transaction.loaded.empty() && std::ranges::any_of(transaction.statements, &Ddl::alters_table);
  past_ = {};
  for (const Ddl& statement : transaction.statements) {
    if (is_before_dictionary()) lookahead_.note(statement, record.ref.scn);
  }
  sender_.send(transaction);
  const bool is_ddl = transaction.has_dictionary_changes || !transaction.statements.empty();
  const bool has_new_tables = is_ddl && follow_dictionary(transaction);
  judge_troubles(transaction);
  // A listing must know a table before it is told of it. A pipeline stores this commit before it alters one.
  if (has_new_tables && rules_.is_listing) send_tables();
  send_commit();
  if (has_new_tables && !rules_.is_listing) send_tables();
}

void Replayer::require_whole(const Transaction& transaction, const Record& record) {
  const bool is_from_files = catalog_.dictionary().is_from_file;
  const bool is_early = record.ref.scn <= rules_.whole_after;
  if (transaction.is_empty() && (is_from_files || is_early)) return;
  const std::string cause = std::format(
      "The transaction {}, which commits at SCN {} in {} (sequence {}, block {}), began before the first log "
      "that was read.",
      transaction.xid.text(), record.ref.scn, record.write.path->string(), record.write.place.sequence,
      record.block());
  if (is_early) {
    if (!std::exchange(has_warned_of_start_, true))
      log::warning(std::format("{} Of it and its like, only the changes from that log on are given.", cause));
    return;
  }
  if (!is_from_files) throw Gap(cause);
  throw Gap(cause,
            "Add the earlier logs to source.files, or give a dictionary as of that SCN or a later one. If "
            "the pipeline has run, then run `twincommit resync --all`.");
}

bool Replayer::follow_dictionary(Transaction& transaction) {
  const auto is_of_dictionary = [&](const Trouble& trouble) {
    const Subject* subject = catalog_.of_object(trouble.object);
    return subject != nullptr && subject->table == nullptr;
  };
  const Scn scn = scn_of(commit_.position);
  bool is_reloaded = false;
  if (const auto trouble = std::ranges::find_if(transaction.troubles, is_of_dictionary);
      trouble != transaction.troubles.end() && scn > catalog_.dictionary().scn) {
    std::optional<Dictionary> fresh = host_.reload(scn);
    if (!fresh) throw transaction.error_of(*trouble);
    log::warning(std::format("{} The dictionary is read from the server again.",
                             transaction.error_of(*trouble).what()));
    catalog_.replace(std::move(*fresh));
    muted_.clear();
    is_reloaded = true;
  }
  std::erase_if(transaction.troubles, is_of_dictionary);

  const std::vector<TableChange> changes = catalog_.settle();
  host_.on_dictionary_change(changes);
  bool has_news = false;
  for (const TableChange& change : changes) {
    const TablePtr& before = change.before;
    const TablePtr& after = change.after;
    has_news = has_news || !before || !after || before->schema != after->schema ||
               before->fingerprint() != after->fingerprint();
    if (!after || catalog_.problem(*after)) continue;
    if (is_reloaded && catalog_.dictionary().scn > scn && before &&
        !after->continues(before->fingerprint())) {
      muted_.insert(after->object);
      act(*before, {.doubt = kOldDictionaryGone});
    } else {
      judge_change(change, transaction);
    }
  }
  judge_statements(transaction, changes);
  return has_news;
}

void Replayer::judge_change(const TableChange& change, Transaction& transaction) {
  const TablePtr& before = change.before;
  const TablePtr& after = change.after;
  const bool gained_rows = std::ranges::any_of(after->segments, [&](const auto& segment) {
    return (!before || !before->segments.contains(segment.first)) &&
           (recorder_.has_passed_over(segment.first) || recorder_.has_passed_over(segment.second));
  });
  if (!before) {
    if (change.is_created && !gained_rows) return host_.on_emptied(*after, commit_.position);
    if (gained_rows && rules_.is_listing)
      act(*after, {.doubt = "it was given rows before it was a chosen table"});
    return;
  }
  if (catalog_.problem(*before)) return;
  const DdlOutcome outcome = outcome_of_change(
      *before, *after,
      {.statements = transaction.statements,
       .changed_rows = std::ranges::contains(sender_.tables() | std::views::keys, before.get()),
       .gained_rows = gained_rows,
       .can_copy = !catalog_.dictionary().is_from_file && !rules_.is_listing});
  if (outcome.rewrites || !outcome.doubt.empty()) {
    // They were read under columns that they do not have.
    if (sender_.tables().size() == 1 && sender_.tables().front().first == before.get())
      sink_.abort(commit_.txn);
    std::erase_if(transaction.troubles, [&](const Trouble& trouble) {
      return std::ranges::contains(before->parts, trouble.object);
    });
  }
  act(*before, outcome);
  const auto is_its_lob = [&](const auto& stray) { return stray.second.object == before->object; };
  if (outcome.rewrites && std::ranges::any_of(transaction.strays, is_its_lob))
    act(*before, {.doubt = "a LOB was written in part"});
}

void Replayer::judge_statements(const Transaction& transaction, std::span<const TableChange> changes) {
  for (const Ddl& statement : transaction.statements) {
    if (is_before_dictionary()) {
      judge_past_statement(statement);
      continue;
    }
    if (statement.creates_table() && !catalog_.can_follow())
      log::warning(std::format("A table is created at SCN {}, and is not replicated. {}",
                               scn_of(commit_.position), kCannotFollow));
    const Table* table = catalog_.table_of(statement.object());
    if (table == nullptr || catalog_.problem(*table) ||
        std::ranges::any_of(changes, [&](const TableChange& change) { return change.after.get() == table; }))
      continue;
    if (statement.truncates_table() && !transaction.has_dictionary_changes) recorder_.displace(*table);
    if (!transaction.has_dictionary_changes || statement.truncates_table())
      act(*table, outcome_of_lone_statement(statement));
  }
}

void Replayer::judge_past_statement(const Ddl& statement) {
  const bool means_other_constraint =
      past_.has_constraint && !past_.may_have_key && !statement.says("CASCADE");
  const auto judge = [&](const Table& table) {
    if (catalog_.problem(table) || muted_.contains(table.object)) return;
    act(table, outcome_of_past_statement(
                   statement, {.may_mean_key = !table.schema->key.empty() && !means_other_constraint,
                               .has_had_changes = changed_.contains(table.object) || !is_first_start_,
                               .has_missed_changes = may_have_missed_changes(table, statement)}));
  };
  const Table* own = catalog_.table_of(statement.object());
  if (own != nullptr) judge(*own);
  if (statement.only_moves()) {
    for (const ObjectId segment : past_.new_segments) recorder_.forget_load(segment);
  }
  if (!statement.says("EXCHANGE")) return;
  for (const TablePtr& table : catalog_.tables() | std::views::values) {
    if (table.get() != own && statement.may_name(table->name().table)) judge(*table);
  }
}

bool Replayer::may_have_missed_changes(const Table& table, const Ddl& statement) const {
  if (past_.drops_missed_changes) return true;
  // Its changes name an object that lasts, so only loads, which name its segment, can have been passed over.
  const bool is_one_heap = table.segments.size() == 1 && table.segments.contains(table.object);
  if (!is_first_start_ && !(is_one_heap && statement.only_moves() && rules_.unknown_loads)) return true;
  if (catalog_.can_follow()) return false;
  return !is_one_heap || statement.says("EXCHANGE") ||
         (statement.says("MOVE") && !recorder_.unknown_loads().empty());
}

void Replayer::take_dictionary_change(Sys table, const RowChange& change) {
  if (!is_before_dictionary()) return catalog_.apply(table, change);
  for (const ObjectId object : catalog_.given_up_by(table, change))
    past_.drops_missed_changes = past_.drops_missed_changes || recorder_.has_passed_over(object);
  if (const std::optional<ObjectId> segment = catalog_.segment_given_by(table, change))
    past_.new_segments.push_back(*segment);
  if (table != Sys::cdef) return;
  past_.has_constraint = true;
  past_.may_have_key = past_.may_have_key || catalog_.may_be_of_primary_key(change);
}

bool Replayer::admits(const Table& table) {
  if (is_before_dictionary()) {
    // What DDL loads into a segment that the dictionary already knows is rows that the table had.
    if (muted_.contains(table.object) || is_reloading_) return false;
    const bool is_first = changed_.insert(table.object).second;
    if (lookahead_.loses_column(table, scn_of(commit_.position))) {
      doubt(table,
            std::format("At SCN {} the redo does not tell what became of {}: it lost a column before the "
                        "dictionary was read, so its earlier changes are left out.",
                        scn_of(commit_.position), table.name().text()),
            /*warns=*/is_first);
      return false;
    }
  }
  host_.before_change(table, sink_);
  return true;
}

void Replayer::await_logs(const Merger& ahead) {
  if (host_.await_logs(ahead)) return;
  const std::string cause = std::format(
      "The logs end at SCN {}, before the dictionary at {}. If a column was dropped in between, a "
      "value that source.columns hides would be given under another name.",
      ahead.bound(), catalog_.dictionary().scn);
  const std::string fix = "Supply the logs up to the dictionary's SCN, or a dictionary as of the first log.";
  if (!ahead.is_patient()) throw Error(ErrorKind::needs_operator, cause, fix);
  if (!std::exchange(has_warned_of_wait_, true) || waiting_.due()) log::warning(cause, {.fix = fix});
  sleep_for(500ms, rules_.stop);
}

void Replayer::judge_troubles(const Transaction& transaction) {
  for (const Trouble& trouble : transaction.troubles) {
    const Subject* subject = catalog_.of_object(trouble.object);
    if (subject == nullptr) continue;
    const Error error = transaction.error_of(
        {.spot = trouble.spot, .what = std::format("in {}, {}", subject->name(), trouble.what)});
    // Only a server can give the rows in another way. Without one, stopping loses nothing.
    if (subject->table == nullptr ||
        (trouble.is_malformed && (catalog_.dictionary().is_from_file || rules_.is_listing)))
      throw Error(error);
    doubt(*subject->table, error.what());
  }
}

void Replayer::act(const Table& table, const DdlOutcome& outcome) {
  if (outcome.truncates) {
    sink_.change(commit_.txn, {.op = Op::truncate, .schema = table.schema->number});
    host_.on_emptied(table, commit_.position);
  }
  if (!outcome.doubt.empty())
    doubt(table, std::format("At SCN {} the redo does not tell what became of {}: {}.",
                             scn_of(commit_.position), table.name().text(), outcome.doubt));
}

void Replayer::doubt(const Table& table, const std::string& why, bool warns) {
  // A pipeline learns of the schemas that a commit makes only after that commit.
  const auto known = rules_.is_listing ? schemas_.end() : schemas_.find(table.object);
  const SchemaNumber schema = known == schemas_.end() ? table.schema->number : known->second;
  if (std::ranges::contains(unreadable_, schema)) return;
  unreadable_.push_back(schema);
  if (warns) log::warning(why, {.table = table.name().text()});
  host_.on_doubt(table, why);
}

}  // namespace tc::oracle
