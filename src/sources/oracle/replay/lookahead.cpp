#include "sources/oracle/replay/lookahead.h"

#include <algorithm>
#include <ranges>

#include "sources/oracle/decode/undo.h"

namespace tc::oracle {

bool Lookahead::loses_column(const Table& table, Scn commit) {
  if (commit >= reach_) {
    search();
    // They may yet commit.
    for (const Open& open : open_ | std::views::values) {
      for (const Ddl& statement : open.statements) note(statement, open.scn);
    }
  }
  const auto drop = drops_.find(table.object);
  return drop != drops_.end() && commit <= drop->second;
}

void Lookahead::note(const Ddl& statement, Scn scn) {
  if (!statement.drops_columns()) return;
  Scn& last = drops_[statement.object()];
  // With CHECKPOINT, the rows are written anew by further transactions.
  last = std::max(last, statement.says("CHECKPOINT") ? catalog_.dictionary().scn : scn);
}

void Lookahead::search() try {
  const Scn end = catalog_.dictionary().scn;
  Merger ahead = merger_.fork();
  const auto advance = [&] {
    return ahead.advance([&](const Record& record) {
      if (record.ref.scn <= end) take(record);
    });
  };
  while (ahead.bound() <= end) {
    if (stop_.stop_requested()) throw Stopped();
    if (advance()) continue;
    ahead.survey();
    if (advance()) continue;
    if (!wait_) return;
    wait_(ahead);
  }
  reach_ = end + 1;
} catch (const Error& error) {
  // The replay meets the fault itself, once it has given all before it.
  if (wait_ || error.kind() == ErrorKind::transient) throw;
}

void Lookahead::take_end(const Vector& end) {
  const auto ended = open_.extract(slot_xid(end).number());
  if (!ended) return;
  for (const Ddl& statement : ended.mapped().statements) {
    // A rollback does not bring back what was dropped up to a checkpoint.
    if (!is_rolled_back(end) || statement.says("CHECKPOINT")) note(statement, ended.mapped().scn);
  }
}

void Lookahead::take(const Record& record) try {
  reach_ = std::max(reach_, record.ref.scn + 1);
  const std::uint16_t ours = catalog_.dictionary().facts.container;
  for (std::string_view rest = record.write.write.vectors(record.ref); !rest.empty();) {
    const Vector vector(rest, record.write.write.dialect());
    const bool is_foreign = ours != 0 && vector.container() != 0 && vector.container() != ours;
    if (vector.is_encrypted() || is_foreign) continue;
    if (vector.opcode() == Opcode::end && !open_.empty()) take_end(vector);
    if (vector.opcode() != Opcode::ddl) continue;
    const std::uint64_t xid = Ddl::xid_of(vector).number();
    Open& open = open_[xid];
    Ddl::add(vector, open.statements);
    open.scn = record.ref.scn;
    if (open.statements.empty()) open_.erase(xid);
  }
} catch (const Malformed& fault) {
  throw record.damaged(fault.what());
}

}  // namespace tc::oracle
