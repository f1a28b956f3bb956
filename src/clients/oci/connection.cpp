#include "clients/oci/connection.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "clients/oci/column.h"

namespace tc::oci {
namespace {

std::uint32_t milliseconds(std::chrono::seconds timeout) {
  return static_cast<std::uint32_t>(std::min<std::int64_t>(timeout.count() * 1000, INT32_MAX));
}

/// The client reads the value at the execution.
void bind_value(const Context& context, void* statement, Bind& bind) {
  auto* const text = std::get_if<std::string>(&bind.value);
  void* const value = text ? static_cast<void*>(text->data()) : std::get_if<std::uint64_t>(&bind.value);
  void* handle = nullptr;
  context.check(context.library.bind(
      statement, &handle, context.errors(), bind.name.begin(), static_cast<std::int32_t>(bind.name.size()),
      value, static_cast<std::int32_t>(text ? text->size() : sizeof(std::uint64_t)),
      text ? external::kChr : external::kUin, nullptr, nullptr, nullptr, 0, nullptr, kDefault));
}

}  // namespace

Connection::Connection(Endpoint endpoint, std::stop_token stop)
    : context_(load_library(endpoint.library), endpoint.charset, endpoint.national_charset, std::move(stop)),
      break_errors_(context_.allocate(handle_type::kErrors)),
      server_(context_.allocate(handle_type::kServer)),
      session_(context_.allocate(handle_type::kSession)) {
  const Library& library = context_.library;
  context_.check(kSuccess);
  int result = library.attach(server_.get(), context_.errors(), endpoint.descriptor.data(),
                              static_cast<std::int32_t>(endpoint.descriptor.size()), kDefault);
  if (result == kSuccess || result == kSuccessWithInfo) {
    attachment_ = Handle(server_.get(), [this](void* server) {
      context_.library.detach(server, context_.errors(), kDefault);
    });
  }
  context_.check(result);
  context_.set(context_.service(), handle_type::kService, attribute::kServer, server_.get());
  context_.set(session_.get(), handle_type::kSession, attribute::kUser, endpoint.user.data(),
               endpoint.user.size());
  context_.set(session_.get(), handle_type::kSession, attribute::kPassword, endpoint.password.data(),
               endpoint.password.size());
  context_.set(context_.service(), handle_type::kService, attribute::kSession, session_.get());

  // A call timeout needs a session, so the login is limited by that of the socket.
  std::uint32_t timeout = milliseconds(endpoint.login_timeout);
  context_.set(server_.get(), handle_type::kServer, attribute::kReceiveTimeout, &timeout);
  result =
      library.begin_session(context_.service(), context_.errors(), session_.get(), kByPassword, kDefault);
  if (result == kSuccess || result == kSuccessWithInfo) {
    login_ = Handle(session_.get(), [this](void* session) {
      std::uint32_t briefly = milliseconds(std::chrono::seconds(2));
      context_.library.set(context_.service(), handle_type::kService, &briefly, 0, attribute::kCallTimeout,
                           context_.errors());
      context_.library.end_session(context_.service(), context_.errors(), session, kDefault);
    });
  }
  context_.check(result);
  timeout = 0;
  context_.set(server_.get(), handle_type::kServer, attribute::kReceiveTimeout, &timeout);
}

void Connection::run(Query query, std::chrono::seconds timeout, const RowVisitor& visit) {
  const Library& library = context_.library;
  std::uint32_t limit = milliseconds(timeout);
  context_.set(context_.service(), handle_type::kService, attribute::kCallTimeout, &limit);
  void* prepared = nullptr;
  const int result =
      library.prepare(context_.service(), &prepared, context_.errors(), query.sql.data(),
                      static_cast<std::uint32_t>(query.sql.size()), nullptr, 0, kNativeSyntax, kDefault);
  const Handle statement(
      prepared, [&](void* handle) { library.release(handle, context_.errors(), nullptr, 0, kDefault); });
  context_.check(result);
  const std::stop_callback on_stop(context_.stop,
                                   [&] { library.interrupt(context_.service(), break_errors_.get()); });
  for (Bind& bind : query.binds) bind_value(context_, prepared, bind);
  // A query is executed no times, which leaves its rows to the fetches.
  context_.check(library.execute(context_.service(), prepared, context_.errors(),
                                 query.outputs.empty() ? 1 : 0, 0, nullptr, nullptr, kDefault));
  if (!query.outputs.empty()) fetch_all(prepared, query, visit);
}

void Connection::fetch_all(void* statement, const Query& query, const RowVisitor& visit) const {
  const std::uint32_t batch_rows = ColumnBuffer::batch_rows(query);
  std::deque<ColumnBuffer> columns;
  for (const Output& output : query.outputs)
    columns.emplace_back(context_, statement, static_cast<std::uint32_t>(columns.size() + 1), output,
                         batch_rows);
  std::vector<std::optional<std::string_view>> values(columns.size());
  for (bool has_more = true; has_more;) {
    const int result =
        context_.library.fetch(statement, context_.errors(), batch_rows, kFetchNext, 0, kDefault);
    // The end of the data comes with the last rows.
    has_more = result != kNoData;
    context_.check(has_more ? result : kSuccess);
    std::uint32_t rows = 0;
    context_.check(context_.library.get(statement, handle_type::kStatement, &rows, nullptr,
                                        attribute::kRowsFetched, context_.errors()));
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < values.size(); ++column)
        values[column] = columns[column].take(row);
      visit(values);
    }
  }
}

}  // namespace tc::oci
