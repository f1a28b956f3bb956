#include "targets/lake/parquet/arrow_support.h"

#include <arrow/memory_pool.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <utility>

namespace tc::lake {
namespace {

// Parquet's code turns a status into an exception and back, which keeps only its text. All of Arrow's work
// here is on the calling thread.
thread_local std::exception_ptr carried;

std::shared_ptr<arrow::DataType> value_type(const LakeColumn& column) {
  switch (column.kind) {
    case Kind::boolean:
      return arrow::boolean();
    case Kind::int16:
      return arrow::int16();
    case Kind::int32:
      return arrow::int32();
    case Kind::int64:
      return arrow::int64();
    case Kind::float32:
      return arrow::float32();
    case Kind::float64:
      return arrow::float64();
    case Kind::decimal:
      return arrow::decimal128(column.precision, column.scale);
    case Kind::date:
      return arrow::date32();
    case Kind::timestamp:
      return arrow::timestamp(arrow::TimeUnit::MICRO);
    case Kind::timestamptz:
      return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    case Kind::binary:
      return arrow::binary();
    default:
      return arrow::utf8();
  }
}

}  // namespace

void ok(const arrow::Status& status) {
  if (status.ok()) return;
  if (carried) std::rethrow_exception(std::exchange(carried, nullptr));
  throw Error(ErrorKind::corrupt, "A Parquet file cannot be read or written: " + status.message(),
              "If a file of the table is damaged, run `twincommit resync` for that table.");
}

arrow::Status carry() {
  carried = std::current_exception();
  return arrow::Status::IOError("the storage failed");
}

arrow::MemoryPool* pool() { return arrow::system_memory_pool(); }

std::shared_ptr<arrow::DataType> arrow_type(const LakeColumn& column) {
  return column.is_list ? arrow::list(arrow::field("element", value_type(column))) : value_type(column);
}

std::shared_ptr<arrow::Schema> arrow_schema(const LakeSchema& schema, bool with_rescued) {
  arrow::FieldVector fields;
  for (const LakeColumn& column : schema.columns()) {
    fields.push_back(
        arrow::field(column.stored_name, arrow_type(column), /*nullable=*/true,
                     arrow::key_value_metadata({"PARQUET:field_id"}, {std::to_string(column.id)})));
  }
  if (!with_rescued) fields.pop_back();
  return arrow::schema(std::move(fields));
}

}  // namespace tc::lake
