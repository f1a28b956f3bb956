// Avro container files, as Iceberg uses them. Avro's own libraries drop the field ids from a schema.
//
// Values are JSON: a record is an object, and `bytes` a string that may hold anything.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace tc::lake {

using Json = nlohmann::json;

/// For schemas whose only unions are of null and one other type, in that order.
class AvroWriter {
 public:
  /// `schema` must outlive the writer.
  AvroWriter(const Json& schema, std::map<std::string, std::string> header)
      : schema_(schema), header_(std::move(header)) {}

  void add(const Json& record);
  [[nodiscard]] std::int64_t records() const { return records_; }
  [[nodiscard]] std::string bytes() const;

 private:
  const Json& schema_;
  std::map<std::string, std::string> header_;
  std::string block_;
  std::int64_t records_ = 0;
};

/// Follows the file's own schema. Fields get the names that their ids have in `schema`; other fields, and
/// null ones, are left out. Throws `corrupt`, naming `url`.
void read_avro(std::string_view bytes, const Json& schema, const std::string& url,
               const std::function<void(Json&)>& on_record);

}  // namespace tc::lake
