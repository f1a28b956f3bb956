#include "targets/lake/iceberg/catalog/thrift.h"

#include <absl/strings/strip.h>
#include <poll.h>
#include <sys/socket.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/transport/TBufferTransports.h>
#include <thrift/transport/TSocket.h>

#include <algorithm>
#include <format>

namespace tc::lake::thrift {
namespace {

namespace wire = apache::thrift::protocol;
using apache::thrift::TException;
using apache::thrift::transport::TBufferedTransport;
using apache::thrift::transport::TSocket;

constexpr Duration kLongestConnect = 5s;

wire::TType on_wire(Type type) { return static_cast<wire::TType>(type); }

void write(wire::TProtocol& out, const Value& value) {
  const auto size = static_cast<std::uint32_t>(value.items.size());
  switch (value.type) {
    case Type::absent:
      return;
    case Type::boolean:
    case Type::i8:
      out.writeByte(static_cast<std::int8_t>(value.number));
      return;
    case Type::i16:
      out.writeI16(static_cast<std::int16_t>(value.number));
      return;
    case Type::i32:
      out.writeI32(static_cast<std::int32_t>(value.number));
      return;
    case Type::f64:
    case Type::i64:
      out.writeI64(value.number);
      return;
    case Type::string:
      out.writeString(value.text);
      return;
    case Type::record:
      for (const Value& field : value.items) {
        out.writeFieldBegin("", on_wire(field.type), field.id);
        write(out, field);
      }
      out.writeFieldStop();
      return;
    case Type::map:
      out.writeMapBegin(on_wire(value.key_type), on_wire(value.item_type), size / 2);
      break;
    case Type::set:
    case Type::list:
      out.writeListBegin(on_wire(value.item_type), size);
      break;
  }
  for (const Value& item : value.items) write(out, item);
}

template <class Number>
Number read_number(wire::TProtocol& in, std::uint32_t (wire::TProtocol::*reader)(Number&)) {
  Number number{};
  (in.*reader)(number);
  return number;
}

Value read(wire::TProtocol& in, wire::TType type) {
  const wire::TInputRecursionTracker depth(in);
  Value value{.type = static_cast<Type>(type)};
  wire::TType key = wire::T_STOP;
  wire::TType item = wire::T_STOP;
  std::uint32_t size = 0;
  switch (value.type) {
    case Type::boolean:
    case Type::i8:
      value.number = static_cast<std::uint8_t>(read_number(in, &wire::TProtocol::readByte));
      break;
    case Type::i16:
      value.number = read_number(in, &wire::TProtocol::readI16);
      break;
    case Type::i32:
      value.number = read_number(in, &wire::TProtocol::readI32);
      break;
    case Type::f64:
    case Type::i64:
      value.number = read_number(in, &wire::TProtocol::readI64);
      break;
    case Type::string:
      in.readString(value.text);
      break;
    case Type::record:
      for (std::int16_t id = 0; in.readFieldBegin(value.text, item, id), item != wire::T_STOP;)
        value.set(id, read(in, item));
      break;
    case Type::map:
      in.readMapBegin(key, item, size);
      break;
    case Type::set:
    case Type::list:
      in.readListBegin(item, size);
      break;
    default:
      throw TException("a value has an unknown type");
  }
  for (; size > 0; --size) {
    if (value.type == Type::map) value.items.push_back(read(in, key));
    value.items.push_back(read(in, item));
  }
  value.key_type = static_cast<Type>(key);
  value.item_type = static_cast<Type>(item);
  return value;
}

Value exchange(const std::shared_ptr<TSocket>& socket, const std::string& method, const Value& arguments) {
  const auto transport = std::make_shared<TBufferedTransport>(socket);
  wire::TBinaryProtocol protocol(transport);
  protocol.setStrict(/*strict_read=*/true, /*strict_write=*/true);
  protocol.writeMessageBegin(method, wire::T_CALL, 0);
  write(protocol, arguments);
  transport->flush();

  std::string name;
  wire::TMessageType kind = wire::T_REPLY;
  std::int32_t sequence = 0;
  protocol.readMessageBegin(name, kind, sequence);
  Value outcomes = read(protocol, wire::T_STRUCT);
  if (kind != wire::T_REPLY) throw TException(outcomes[1].text);
  return outcomes;
}

/// Nothing arrives on an idle connection but its end.
bool has_closed(TSocket& socket) {
  pollfd watched{.fd = socket.getSocketFD(), .events = POLLIN};
  return ::poll(&watched, 1, 0) != 0;
}

}  // namespace

const Value& Value::operator[](std::int16_t field) const {
  static const Value absent;
  const auto found = std::ranges::find(items, field, &Value::id);
  return found == items.end() ? absent : *found;
}

void Value::set(std::int16_t field, Value value) {
  std::erase_if(items, [&](const Value& item) { return item.id == field; });
  value.id = field;
  items.push_back(std::move(value));
}

Strings Value::strings() const {
  Strings entries;
  for (std::size_t at = 0; at + 1 < items.size(); at += 2) entries[items[at].text] = items[at + 1].text;
  return entries;
}

Value i32(std::int32_t number) { return {.type = Type::i32, .number = number}; }
Value i64(std::int64_t number) { return {.type = Type::i64, .number = number}; }
Value string(std::string text) { return {.type = Type::string, .text = std::move(text)}; }

Value map(const Strings& entries) {
  Value value{.type = Type::map, .key_type = Type::string, .item_type = Type::string};
  for (const auto& [key, text] : entries) value.items.insert(value.items.end(), {string(key), string(text)});
  return value;
}

Value record(std::initializer_list<std::pair<std::int16_t, Value>> fields) {
  Value value{.type = Type::record};
  for (const auto& [id, field] : fields) value.set(id, field);
  return value;
}

Value records(std::vector<Value> items) {
  return {.type = Type::list, .item_type = Type::record, .items = std::move(items)};
}

Client::Client(const std::string& uri, std::string server, Duration timeout, std::stop_token stop)
    : port_(std::stoi(uri.substr(uri.rfind(':') + 1))),
      server_(std::move(server)),
      timeout_(timeout),
      stop_(std::move(stop)) {
  const std::string_view host =
      absl::StripPrefix(std::string_view(uri).substr(0, uri.rfind(':')), "thrift://");
  host_ = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  // Or the library would print each failure to stderr.
  static std::once_flag once;
  std::call_once(once, [] { apache::thrift::GlobalOutput.setOutputFunction([](const char*) {}); });
}

Client::Socket Client::take_socket() {
  for (const std::scoped_lock lock(mutex_); !idle_.empty();) {
    Socket socket = std::move(idle_.back());
    idle_.pop_back();
    if (!has_closed(*socket)) return socket;
  }
  auto socket = std::make_shared<TSocket>(host_, port_);
  socket->setConnTimeout(static_cast<int>(std::min(timeout_, kLongestConnect) / 1ms));
  socket->setSendTimeout(static_cast<int>(timeout_ / 1ms));
  socket->setRecvTimeout(static_cast<int>(timeout_ / 1ms));
  socket->setKeepAlive(true);
  socket->open();
  return socket;
}

Value Client::call(const std::string& method, const Value& arguments) {
  if (stop_.stop_requested()) throw Stopped();
  try {
    Socket socket = take_socket();
    Value outcomes;
    {
      const std::stop_callback on_stop(stop_, [fd = socket->getSocketFD()] { ::shutdown(fd, SHUT_RDWR); });
      outcomes = exchange(socket, method, arguments);
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(socket));
    return outcomes;
  } catch (const TException& error) {
    if (stop_.stop_requested()) throw Stopped();
    throw Error(
        ErrorKind::transient,
        std::format("The call of {} on {} failed: {}.", method, server_,
                    absl::StripSuffix(error.what(), ".")),
        "Check target.catalog.uri, and that the server runs and takes plain Thrift, without Kerberos or "
        "TLS. Its log may say more.");
  }
}

}  // namespace tc::lake::thrift
