#pragma once

#include <concepts>
#include <format>
#include <string>
#include <utility>

#include "clients/postgres/connection.h"
#include "model/row.h"

namespace tc::pg {

constexpr std::string_view kRawTextSetting = "SET client_encoding = SQL_ASCII;";

/// Runs a query under a binary COPY. Each row is valid during its call. With `raw_text`, text comes in the
/// server's own encoding.
template <std::invocable<Row> OnRow>
void copy_out(Connection& connection, bool raw_text, const std::string& query, OnRow on_row) {
  // In one message with the query, so that the names in it are still read as UTF-8.
  connection.run(std::format("{}COPY ({}) TO STDOUT (FORMAT binary)", raw_text ? kRawTextSetting : "", query),
                 Rows::users);
  // The server sends a row a message, with the header before the first.
  bool first = true;
  for (std::string_view message; connection.copy_read(message);) {
    if (std::exchange(first, false)) {
      if (!message.starts_with(kCopyHeader)) {
        throw Error(ErrorKind::corrupt,
                    std::format("The {} sent a COPY with an unknown header.", connection.side()),
                    "Make sure that no proxy or pooler stands between TwinCommit and it.");
      }
      message.remove_prefix(kCopyHeader.size());
    }
    if (message != kCopyTrailer) on_row(message);
  }
  connection.finish(Rows::users);
  if (raw_text) connection.run("SET client_encoding = UTF8");
}

}  // namespace tc::pg
