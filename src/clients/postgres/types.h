#pragma once

#include <map>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "model/schema.h"

namespace tc::pg {

/// How a type's binary form relates to the encoding of its Kind.
enum class BinaryForm : std::uint8_t {
  same,
  /// A version byte, then the text: jsonb.
  versioned_text,
  other,
};

/// Some types of one database, with all that they are made of.
class TypeCatalog {
 public:
  /// Reads those that are not yet known. The other calls take only types that are.
  void load(Connection& connection, std::vector<Oid> types);

  /// Without a length or precision.
  [[nodiscard]] const std::string& name(Oid type) const { return types_.at(type).description.name; }
  [[nodiscard]] const UserType& description(Oid type) const { return types_.at(type).description; }
  /// The operator that an index on the type compares with.
  [[nodiscard]] const std::string& equality(Oid type) const { return types_.at(base(type)).equality; }
  /// The type under any domains.
  [[nodiscard]] Oid base(Oid type) const;
  /// The same for an array's elements. For another type, that is `base`.
  [[nodiscard]] Oid element_base(Oid type) const;
  /// For each label of an enum, the transaction that gave it its name.
  [[nodiscard]] const std::vector<std::uint32_t>& label_xids(Oid type) const {
    return types_.at(type).label_xids;
  }
  /// The transactions that last wrote an enum's labels or a composite's attributes. None if it is as it was
  /// made.
  [[nodiscard]] const std::vector<std::uint32_t>& edits(Oid type) const { return types_.at(type).edits; }
  [[nodiscard]] Kind kind(Oid type) const;
  [[nodiscard]] Shape shape(Oid type, std::int32_t modifier) const;
  [[nodiscard]] BinaryForm binary_form(Oid type) const;
  /// Whether the binary form is known to mean the same on another server.
  [[nodiscard]] bool is_portable(Oid type) const;
  /// Adds the types that a server must be given for `type`, each after those that it depends on. Returns
  /// its Column::user_type.
  std::uint32_t collect_user_types(Oid type, std::vector<UserType>& into) const;
  /// Changes with anything that the other calls tell of the type, and when it is renamed and renamed back.
  [[nodiscard]] Digest digest(Oid type) const;

 private:
  struct Type {
    UserType description;
    Oid domain_base = 0;
    std::int32_t domain_modifier = -1;
    bool is_array = false;
    /// Between values of this type in an array.
    char delimiter = ',';
    /// The C name of the function that gives the binary form.
    std::string send;
    std::string equality;
    std::vector<Oid> parts;
    std::vector<std::uint32_t> label_xids;
    std::vector<std::uint32_t> edits;
    Digest digest = 0;
  };

  std::map<Oid, Type> types_;
};

/// The built-in type whose binary form is a Kind's encoding.
struct KindType {
  Oid oid;
  std::string_view name;
};
[[nodiscard]] KindType type_of(Kind kind);

/// A text that differs between two databases whose locales map case otherwise. Empty if that is not known.
[[nodiscard]] std::string case_rules(Connection& connection);

}  // namespace tc::pg
