#include "agent/verify/comparison.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <xxhash.h>

#include <algorithm>
#include <bitset>
#include <format>
#include <mutex>
#include <ranges>

#include "agent/verify/normal_form.h"
#include "model/value_text.h"

namespace tc {
namespace {

using Digest = std::uint64_t;
/// No value has it.
constexpr Digest kUnchanged = 0;
/// For the computed values of a row that a pending change touches.
constexpr Digest kUnknown = 0;
constexpr std::size_t kLongestShownValue = 200;
/// Of a row without a key, columns are shown until they take this much.
constexpr std::size_t kShownRowBytes = 48;

Digest digest_of(std::string_view bytes) {
  return std::max<Digest>(XXH3_64bits(bytes.data(), bytes.size()), 1);
}

std::vector<std::size_t> identity_of(const Schema& schema) {
  if (!schema.key.empty()) return schema.key;
  return std::views::iota(std::size_t{0}, schema.columns.size()) | std::ranges::to<std::vector>();
}

std::string shortened(Kind kind, std::string_view value) {
  std::size_t end = kLongestShownValue;
  if (kind == Kind::binary) return std::string(value.substr(0, end));
  while (end > 0 && (static_cast<unsigned char>(value[end]) & 0xC0U) == 0x80U) --end;
  return std::string(value.substr(0, end)) + "…";
}

/// A label is the packed cells of the first columns of the identity, with long values cut.
KeyText key_text(const Schema& schema, std::string_view label) {
  KeyText key;
  for (const std::size_t at : identity_of(schema)) {
    if (label.empty()) break;
    const Column& column = schema.columns[at];
    const Cell cell(label.begin());
    label.remove_prefix(cell.packed().size());
    std::optional<std::string>& text = key.emplace_back(column.name, std::nullopt).second;
    if (is_undecodable(column.kind, cell)) {
      text = undecodable_text(column.kind, cell.value());
    } else if (column.kind <= Kind::int64 && cell.value().size() > sizeof(std::int64_t)) {
      text = absl::StripAsciiWhitespace(cell.value());
    } else if (cell.has_value()) {
      append_text(column.kind, cell.value(), text.emplace());
    }
  }
  return key;
}

}  // namespace

/// An entry is a Side, a Key, the digests, one of computed values if the table has any, and a label.
class Comparison::Encoder {
 public:
  explicit Encoder(Comparison& owner)
      : owner_(owner),
        identity_(identity_of(owner.schema_)),
        normal_(owner.schema_),
        writer_(owner.buckets_) {}

  /// Takes the row at the start of `bytes`, and returns its size.
  std::size_t read(std::string_view bytes) {
    const Row row = split_row(bytes, cells_);
    const bool has_more = cells_.size() > owner_.schema_.columns.size();
    last_ = cells_.back();
    if (has_more) cells_.erase(cells_.begin() + std::ssize(owner_.schema_.columns), cells_.end());
    whole_ = normal_.apply(cells_) || has_more ? std::string_view() : row.substr(kRowHeaderBytes);
    return row.size();
  }

  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }

  [[nodiscard]] Key key() {
    std::string_view bytes = cells_[identity_.front()].packed();
    if (identity_.size() > 1) {
      recycle(scratch_, kMiB);
      for (const std::size_t column : identity_) scratch_ += cells_[column].packed();
      bytes = scratch_;
    }
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.high64, hash.low64};
  }

  void add(Side side) {
    const Key hash = key();
    entry_.clear();
    entry_ += static_cast<char>(side);
    entry_.append(bytes_of(hash.first)).append(bytes_of(hash.second));
    entry_ += bytes_of(owner_.schema_.key.empty() ? 1 : digest_of(together()));
    for (const std::size_t column : owner_.apart_)
      entry_ += bytes_of(cells_[column].is_unchanged() ? kUnchanged : digest_of(cells_[column].packed()));
    if (owner_.has_computed_)
      entry_ += bytes_of(side <= Side::target && last_.has_value() ? digest_of(last_.value()) : kUnknown);
    const Digest weight = digest_of(std::string_view(entry_).substr(1));
    append_label();
    const bool is_linked = !owner_.linked_.empty() && owner_.linked_.contains(hash);
    const std::uint32_t route = is_linked ? 0 : static_cast<std::uint32_t>(hash.first);
    writer_.add(route, entry_);
    balances_[route % Buckets::kBuckets] += side == Side::source ? weight : -weight;
    touched_.set(route % Buckets::kBuckets);
  }

  void flush() {
    writer_.flush();
    for (const auto [total, own] : std::views::zip(owner_.balances_, balances_))
      total.fetch_add(std::exchange(own, 0), std::memory_order_relaxed);
  }

  [[nodiscard]] bool has_touched(std::size_t bucket) const { return touched_[bucket]; }

 private:
  /// The cells that have no digest of their own.
  std::string_view together() {
    if (!whole_.empty() && owner_.apart_.empty()) return whole_;
    recycle(scratch_, kMiB);
    for (std::size_t column = 0; column < cells_.size(); ++column) {
      if (!std::ranges::contains(owner_.apart_, column)) scratch_ += cells_[column].packed();
    }
    return scratch_;
  }

  void append_label() {
    const std::size_t start = entry_.size();
    for (const std::size_t column : identity_) {
      if (owner_.schema_.key.empty() && entry_.size() - start >= kShownRowBytes) break;
      const Cell cell = cells_[column];
      if (cell.value().size() > kLongestShownValue && owner_.schema_.columns[column].kind >= Kind::binary) {
        append_cell(entry_, shortened(owner_.schema_.columns[column].kind, cell.value()));
      } else {
        entry_ += cell.packed();
      }
    }
  }

  Comparison& owner_;
  std::vector<std::size_t> identity_;
  NormalForm normal_;
  Buckets::Writer writer_;
  std::array<std::uint64_t, Buckets::kBuckets> balances_{};
  std::bitset<Buckets::kBuckets> touched_;
  std::vector<Cell> cells_;
  Cell last_ = Cell::null();
  /// All cells as they came. Empty if one was replaced.
  std::string_view whole_;
  std::string scratch_;
  std::string entry_;
};

/// Both sides of each key of one group.
class Comparison::Ledger {
 public:
  Ledger(std::size_t digests, bool has_computed)
      : width_(digests), has_computed_(has_computed), moving_(digests) {}

  void add(std::string_view entry) {
    const auto side = static_cast<Side>(entry.front());
    const Key key{from_bytes<std::uint64_t>(entry.substr(1)), from_bytes<std::uint64_t>(entry.substr(9))};
    const std::string_view digests = entry.substr(1 + sizeof key, width_ * sizeof(Digest));
    std::string_view rest(digests.end(), entry.end());
    const Digest computed = has_computed_ ? from_bytes<Digest>(rest) : kUnknown;
    if (has_computed_) rest.remove_prefix(sizeof computed);
    const auto [slot, is_new] = index_.try_emplace(key, lines_.size());
    if (is_new) {
      lines_.push_back({.label = labels_.size()});
      labels_ += rest;
      digests_.resize(digests_.size() + (2 * width_));
    }
    Line& line = lines_[slot->second];
    line.knows_computed = line.knows_computed && computed != kUnknown;
    line.computed += side == Side::source ? computed : -computed;
    const std::span<Digest> held = digests_of(slot->second, side != Side::source);
    if (side == Side::leaves) std::ranges::copy(held, moving_.begin());
    if (side == Side::enters) std::ranges::copy(moving_, held.begin());

    const bool takes = side == Side::update || side == Side::remove || side == Side::leaves;
    const bool gives = side != Side::remove && side != Side::leaves;
    // The pipeline would stop at a change to a row that is not there.
    if (takes && line.target == 0) line.was_lacking = true;
    if (takes && line.target > 0) --line.target;
    if (!gives) return;
    ++(side == Side::source ? line.source : line.target);
    for (std::size_t at = 0; at < width_; ++at) {
      if (const auto digest = from_bytes<Digest>(digests.substr(at * sizeof(Digest))); digest != kUnchanged)
        held[at] = digest;
    }
  }

  /// Calls `report(difference, count, label)`.
  template <class Report>
  void judge(Report report) {
    for (std::size_t at = 0; at < lines_.size(); ++at) {
      const Line& line = lines_[at];
      const std::size_t end = at + 1 < lines_.size() ? lines_[at + 1].label : labels_.size();
      const std::string_view label = std::string_view(labels_).substr(line.label, end - line.label);
      if (line.target < line.source || line.was_lacking) {
        report(Difference::missing, std::max(line.source, line.target + 1) - line.target, label);
      } else if (line.target > line.source) {
        report(Difference::extra, line.target - line.source, label);
      } else if (line.source > 0 && !std::ranges::equal(digests_of(at, false), digests_of(at, true))) {
        report(Difference::differing, 1, label);
      } else if (line.knows_computed && line.computed != 0) {
        computes_otherwise_ = true;
        report(Difference::differing, 1, label);
      }
    }
  }

  /// Whether `judge` found a row that differs in its computed values alone.
  [[nodiscard]] bool computes_otherwise() const { return computes_otherwise_; }

 private:
  struct Line {
    /// Where it starts in `labels_`.
    std::size_t label = 0;
    /// Rows.
    std::uint64_t source = 0;
    std::uint64_t target = 0;
    /// The source's digests less the target's.
    Digest computed = 0;
    bool knows_computed = true;
    bool was_lacking = false;
  };

  std::span<Digest> digests_of(std::size_t line, bool of_target) {
    return std::span(digests_).subspan(((2 * line) + (of_target ? 1 : 0)) * width_, width_);
  }

  std::size_t width_;
  bool has_computed_;
  bool computes_otherwise_ = false;
  absl::flat_hash_map<Key, std::size_t> index_;
  std::vector<Line> lines_;
  std::vector<Digest> digests_;
  std::string labels_;
  /// Of the row that last left its key.
  std::vector<Digest> moving_;
};

Comparison::Comparison(const Schema& schema, SpoolBudget& budget)
    : schema_(schema),
      has_computed_(schema.stores_computed()),
      budget_(budget),
      pending_(std::make_unique<ChangeSpool>(budget)),
      buckets_(budget),
      encoder_(std::make_shared<Encoder>(*this)) {}

void Comparison::add_pending(const Commit& commit, const Change& change, std::string_view record) {
  if (change.op == Op::truncate) {
    needs_target_ = false;
    pending_ = std::make_unique<ChangeSpool>(budget_);
    return;
  }
  pending_->add(commit, record);
  if (change.op != Op::update) return;
  encoder_->read(change.after);
  bool has_unchanged = false;
  for (std::size_t column = 0; column < schema_.columns.size(); ++column) {
    if (!encoder_->cells()[column].is_unchanged()) continue;
    has_unchanged = true;
    if (!std::ranges::contains(apart_, column)) apart_.push_back(column);
  }
  if (!has_unchanged || change.before.empty()) return;
  const Key to = encoder_->key();
  encoder_->read(change.before);
  if (const Key from = encoder_->key(); from != to) linked_.insert(std::initializer_list<Key>{from, to});
  if (linked_.size() > 2 * kMostMoves) {
    throw Error(ErrorKind::transient,
                std::format("The target has yet to take more than {} changes of a key.", kMostMoves),
                "Let the pipeline catch up.");
  }
}

void Comparison::add_rows(Side side, std::string_view rows) {
  Encoder encoder(*this);
  while (!rows.empty()) {
    rows.remove_prefix(encoder.read(rows));
    encoder.add(side);
  }
  encoder.flush();
}

void Comparison::finish(std::size_t threads, Verdict& verdict) {
  Encoder& encoder = *encoder_;
  pending_->drain([&](const Commit& /*commit*/, const Change& change, std::string_view /*record*/) {
    if (!change.before.empty()) {
      encoder.read(change.before);
      encoder.add(change.op == Op::remove ? Side::remove : Side::leaves);
    }
    if (change.op == Op::remove) return;
    encoder.read(change.after);
    encoder.add(change.op == Op::insert ? Side::insert : change.before.empty() ? Side::update : Side::enters);
  });

  encoder.flush();
  for (std::size_t bucket = 0; bucket < Buckets::kBuckets; ++bucket) {
    if (balances_[bucket] == 0 && !encoder.has_touched(bucket)) buckets_.discard(bucket);
  }

  std::mutex mutex;
  buckets_.drain(threads, [&](const Buckets::Group& group) {
    Ledger ledger(1 + apart_.size(), has_computed_);
    group([&](std::string_view entry) { ledger.add(entry); });
    ledger.judge([&](Difference difference, std::uint64_t count, std::string_view label) {
      const std::scoped_lock lock(mutex);
      verdict.computes_otherwise = verdict.computes_otherwise || ledger.computes_otherwise();
      WrongRows& wrong = verdict.wrong.at(std::to_underlying(difference));
      wrong.count += count;
      if (wrong.keys.size() < WrongRows::kMostListed) wrong.keys.push_back(key_text(schema_, label));
    });
  });
  for (WrongRows& wrong : verdict.wrong) std::ranges::sort(wrong.keys);
}

}  // namespace tc
