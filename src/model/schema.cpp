#include "model/schema.h"

#include <algorithm>
#include <format>

namespace tc {

bool Schema::is_key(std::size_t column) const { return std::ranges::contains(key, column); }

// Stored with the checkpoint and compared at the next start, so this text is part of the state format.
std::string Schema::definition() const {
  std::string text;
  for (const auto* list : {&columns, &computed}) {
    for (const Column& column : *list) {
      text += std::format("{} \"{}\" {}", column.id, column.name, column.declared_type);
      if (list == &computed) text += " as " + column.expression;
      text += '\n';
    }
  }
  text += "key";
  for (const std::size_t index : key) text += std::format(" {}", columns[index].id);
  return text;
}

}  // namespace tc
