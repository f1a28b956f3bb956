#include "clients/oci/column.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <new>
#include <utility>

#include "model/bytes.h"

namespace tc::oci {
namespace {

using Form = Output::Form;

constexpr std::size_t kBatchBytes = 2 * kMiB;
constexpr std::uint32_t kPieceBytes = 64 * kKiB;
/// A cell's length has 31 bits.
constexpr std::size_t kLargestValue = INT_MAX - kPieceBytes;

bool is_long(Form form) { return form == Form::long_text || form == Form::long_bytes; }
bool is_lob(Form form) { return form == Form::clob || form == Form::blob; }

struct Layout {
  std::uint16_t type;
  std::size_t width;
};

Layout layout_of(const Output& output) {
  switch (output.form) {
    case Form::text:
      return {.type = external::kChr, .width = std::max(output.width, 1U)};
    case Form::bytes:
      return {.type = external::kBin, .width = std::max(output.width, 1U)};
    case Form::number:
      return {.type = external::kVnu, .width = 22};
    case Form::date:
      return {.type = external::kDat, .width = 7};
    case Form::long_text:
      return {.type = external::kChr, .width = INT_MAX};
    case Form::long_bytes:
      return {.type = external::kBin, .width = INT_MAX};
    case Form::clob:
      return {.type = external::kClob, .width = sizeof(void*)};
    case Form::blob:
      return {.type = external::kBlob, .width = sizeof(void*)};
  }
  std::unreachable();
}

void to_big_endian(std::span<char> utf16) {
  if constexpr (std::endian::native == std::endian::little) {
    for (std::size_t at = 1; at < utf16.size(); at += 2) std::swap(utf16[at - 1], utf16[at]);
  }
}

}  // namespace

ColumnBuffer::ColumnBuffer(const Context& context, void* statement, std::uint32_t position,
                           const Output& output, std::uint32_t rows)
    : context_(context),
      output_(output),
      width_(layout_of(output).width),
      indicators_(rows, kNullIndicator),
      lengths_(rows) {
  void* define = nullptr;
  const auto define_as = [&](void* values, void* indicators, std::uint32_t* lengths, std::uint32_t mode) {
    context.check(context.library.define(statement, &define, context.errors(), position, values,
                                         static_cast<std::int64_t>(width_), layout_of(output).type,
                                         indicators, lengths, nullptr, mode));
  };
  if (is_long(output.form)) {
    define_as(nullptr, nullptr, nullptr, kDynamicFetch);
    context.check(context.library.define_dynamic(define, context.errors(), this, give_piece));
  } else if (is_lob(output.form)) {
    while (locators_.size() < rows)
      locators_.push_back(owned_locators_.emplace_back(context.allocate(handle_type::kLocator)).get());
    define_as(static_cast<void*>(locators_.data()), indicators_.data(), nullptr, kDefault);
  } else {
    bytes_.resize(rows * width_);
    define_as(bytes_.data(), indicators_.data(), lengths_.data(), kDefault);
  }
  if (std::uint8_t form = kNationalForm; output.is_national)
    context.set(define, handle_type::kDefine, attribute::kCharsetForm, &form);
}

std::uint32_t ColumnBuffer::batch_rows(const Query& query) {
  std::size_t row_bytes = 1;
  for (const Output& output : query.outputs) {
    if (is_long(output.form)) return 1;
    // A locator can hold a small LOB.
    row_bytes += is_lob(output.form) ? 8 * kKiB : layout_of(output).width;
  }
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(kBatchBytes / row_bytes, 1, query.batch_rows));
}

std::optional<std::string_view> ColumnBuffer::take(std::size_t row) {
  const std::size_t length = std::exchange(filled_, 0) + std::exchange(lengths_[row], 0);
  if (indicators_[row] == kNullIndicator) return std::nullopt;
  if (is_long(output_.form)) return std::string_view(bytes_).substr(0, length);
  if (is_lob(output_.form)) return read_lob(locators_[row]);
  if (indicators_[row] != 0 || length > width_)
    throw Failure(Failure::kTruncated, "ORA-01406: fetched column value was truncated");
  const std::string_view value(&bytes_[row * width_], width_);
  if (output_.form == Form::number) return value.substr(1, static_cast<unsigned char>(value[0]));
  if (output_.form == Form::date) return value;
  if (output_.is_national && context_.is_national_utf16()) to_big_endian({&bytes_[row * width_], length});
  return value.substr(0, length);
}

std::int32_t ColumnBuffer::give_piece(void* self, void* /*define*/, std::uint32_t /*row*/, void** buffer,
                                      std::uint32_t** length, std::uint8_t* /*piece*/, void** indicator,
                                      std::uint16_t** code) noexcept try {
  auto& column = *static_cast<ColumnBuffer*>(self);
  column.filled_ += std::exchange(column.lengths_[0], kPieceBytes);
  if (column.filled_ == 0) {
    recycle(column.bytes_, kBatchBytes);
    column.indicators_[0] = 0;
  }
  column.bytes_.resize(column.filled_ + kPieceBytes);
  *buffer = &column.bytes_[column.filled_];
  *length = column.lengths_.data();
  *indicator = column.indicators_.data();
  *code = nullptr;
  return kContinue;
} catch (const std::bad_alloc&) {
  return kError;
}

std::string_view ColumnBuffer::read_lob(void* locator) {
  recycle(bytes_, kBatchBytes);
  // Amounts of zero ask for all of it, in a stream of pieces.
  int result = kNeedData;
  for (std::uint8_t piece = kFirstPiece; result == kNeedData; piece = kNextPiece) {
    const std::size_t filled = bytes_.size();
    if (filled > kLargestValue) throw Failure(Failure::kTooLarge, "a LOB has 2 GiB or more");
    bytes_.resize(filled + kPieceBytes);
    std::uint64_t length = 0;
    std::uint64_t characters = 0;
    result = context_.library.read_lob(context_.service(), context_.errors(), locator, &length, &characters,
                                       1, &bytes_[filled], kPieceBytes, piece, nullptr, nullptr,
                                       client_charset(output_.lob_charset),
                                       output_.is_national ? kNationalForm : kDatabaseForm);
    context_.check(result == kNeedData || result == kNoData ? kSuccess : result);
    bytes_.resize(filled + (result == kNoData ? 0 : length));
  }
  if (output_.lob_charset == kAl16Utf16) to_big_endian(bytes_);
  return bytes_;
}

}  // namespace tc::oci
