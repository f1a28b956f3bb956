#pragma once

#include <concepts>
#include <format>
#include <string>

#include "clients/postgres/connection.h"
#include "model/row.h"
#include "sources/postgres/decode/wire.h"
#include "sources/postgres/log/stream_options.h"

namespace tc::pgsource {

/// Runs a query under a binary COPY. Each row is valid during its call.
template <std::invocable<Row> OnRow>
void copy_out(pg::Connection& connection, bool raw_text, const std::string& query, OnRow on_row) {
  // In one message with the query, so that the names in it are still read as UTF-8.
  connection.run(std::format("{}COPY ({}) TO STDOUT (FORMAT binary)", raw_text ? kRawTextSetting : "", query),
                 pg::Rows::users);
  // The server sends a row a message, with the header before the first.
  bool first = true;
  for (std::string_view message; connection.copy_read(message);) {
    if (std::exchange(first, false)) {
      if (!message.starts_with(pg::kCopyHeader)) throw malformed("a COPY with an unknown header");
      message.remove_prefix(pg::kCopyHeader.size());
    }
    if (message != pg::kCopyTrailer) on_row(message);
  }
  connection.finish(pg::Rows::users);
  if (raw_text) connection.run("SET client_encoding = UTF8");
}

}  // namespace tc::pgsource
