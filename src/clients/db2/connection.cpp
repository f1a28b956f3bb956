#include "clients/db2/connection.h"

#include <format>

namespace tc::ibm {
namespace {

/// db2Version1010, the first with LRIs.
constexpr std::uint32_t kApiVersion = 10'010'000;
/// SQL_ATTR_RECEIVE_TIMEOUT
constexpr std::int32_t kReceiveTimeout = 2547;
/// SQL_CTX_CREATE_ONLY and SQL_CTX_FREE_ONLY
constexpr std::int32_t kLeaveUnattached = 1;

}  // namespace

class Connection::Context {
 public:
  /// Keeps this thread attached. They can nest.
  class Use {
   public:
    explicit Use(Context& context) : context_(context) {
      Status status;
      if (context.uses_ == 0) context.library_.attach(context.raw_, nullptr, &status);
      require(status);
      ++context.uses_;
    }
    ~Use() {
      Status status;
      if (--context_.uses_ == 0) context_.library_.detach(context_.raw_, nullptr, &status);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    Context& context_;
  };

  explicit Context(const Library& library) : library_(library) {
    Status status;
    library.begin_context(&raw_, kLeaveUnattached, nullptr, &status);
    require(status);
  }
  ~Context() {
    Status status;
    library_.end_context(&raw_, kLeaveUnattached, nullptr, &status);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Safe on any thread.
  void interrupt() const {
    Status status;
    library_.interrupt(raw_, nullptr, &status);
  }

 private:
  static void require(const Status& status) {
    if (status.code < 0) throw unusable_client(std::format("it gives no context (SQLCODE {})", status.code));
  }

  const Library& library_;
  void* raw_ = nullptr;
  int uses_ = 0;
};

template <class Call>
auto Connection::in_context(Call call) {
  const Context::Use use(*context_);
  const std::stop_callback on_stop(stop_, [this] { context_->interrupt(); });
  if (stop_.stop_requested()) throw Stopped();
  try {
    return call();
  } catch (const odbc::Failure&) {
    if (stop_.stop_requested()) throw Stopped();
    throw;
  }
}

Connection::Connection(const Library& library, const odbc::Endpoint& endpoint, std::chrono::seconds timeout,
                       std::stop_token stop)
    : library_(library), stop_(std::move(stop)), context_(std::make_unique<Context>(library)) {
  if (stop_.stop_requested()) throw Stopped();
  // There is nothing to interrupt before it has connected.
  const Context::Use use(*context_);
  auto sql = std::make_unique<odbc::Connection>(library.cli, endpoint);
  sql->set_attribute(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF);
  // Only now: a login with a timeout of its own clears it.
  sql->set_attribute(kReceiveTimeout, static_cast<std::uint64_t>(timeout.count()));
  sql_ = std::move(sql);
}

Connection::~Connection() {
  try {
    const Context::Use use(*context_);
    const std::unique_ptr<odbc::Connection> sql = std::move(sql_);
    // With a transaction open, the CLI refuses to disconnect.
    sql->roll_back();
  } catch (const std::runtime_error&) {
    // The connection is lost, and its transaction with it.
    return;
  }
}

void Connection::query(std::string_view sql, const odbc::RowVisitor& visit) {
  in_context([&] {
    // The CLI keeps a statement's timeout with a thread of its own, which would have no context.
    sql_->query(sql, std::chrono::seconds(0), [&](const odbc::Row& row) {
      if (stop_.stop_requested()) throw Stopped();
      return visit(row);
    });
  });
}

void Connection::commit() {
  in_context([&] { sql_->commit(); });
}

void Connection::roll_back() {
  in_context([&] { sql_->roll_back(); });
}

std::string Connection::product() {
  return in_context([&] { return sql_->info(SQL_DBMS_NAME); });
}

std::string Connection::release() {
  return in_context([&] { return sql_->info(SQL_DBMS_VER); });
}

Status Connection::read_log(LogRequest& request) {
  return in_context([&] {
    Status status;
    const int result = library_.read_log(kApiVersion, &request, &status);
    if (stop_.stop_requested()) throw Stopped();
    if (result != 0 && status.code == 0) status.code = -std::abs(result);
    return status;
  });
}

}  // namespace tc::ibm
