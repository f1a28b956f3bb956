// Stands in for libclntsh. It checks the calls against the rules of OCI's manual, and passes statements to
// server.py on loopback. It shares no declaration with the product, so the numbers here are a second copy.

#include <algorithm>
#include <climits>
#include <cstring>
#include <format>
#include <fstream>
#include <string_view>

#include "handles.h"

namespace stand_in {
namespace {

constexpr int kOciSuccess = 0;
constexpr int kOciSuccessWithInfo = 1;
constexpr int kOciNeedData = 99;
constexpr int kOciNoData = 100;
constexpr int kOciError = -1;
constexpr int kOciContinue = -24200;
constexpr std::uint16_t kSqltChr = 1;
constexpr std::uint16_t kSqltUin = 68;
constexpr std::uint16_t kSqltClob = 112;
constexpr std::uint16_t kSqltBlob = 113;

/// Turns an OraError of `call` into a result.
template <class Call>
int reporting(void* errors, Call call) {
  auto& handle = Handles::as<Errors>(errors);
  handle.last = {};
  try {
    return call();
  } catch (const OraError& error) {
    handle.last = error;
    return kOciError;
  }
}

Message ask(const void* service_handle, const Message& request) {
  const auto& service = Handles::as<Service>(service_handle);
  expect(Handles::as<Session>(service.session).is_begun, "a statement needs a session");
  expect(service.call_timeout_ms > 0, "no call waits without limit");
  return Handles::as<Server>(service.server).link->ask(request, service.call_timeout_ms);
}

/// From tnsnames.ora, in which each entry must be one line.
std::string resolve(const std::string& name) {
  if (name.starts_with('(')) return name;
  if (const char* folder = std::getenv("TNS_ADMIN")) {
    std::ifstream file(std::format("{}/tnsnames.ora", folder));
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with(name + '=')) return line.substr(name.size() + 1);
    }
  }
  throw OraError{.code = 12154, .text = "TNS:could not resolve the connect identifier specified"};
}

void give_pieces(Define& define, std::uint32_t row, const std::optional<std::string>& value) {
  expect(define.callback != nullptr, "a dynamic define has a callback");
  std::string_view rest = value ? std::string_view(*value) : std::string_view();
  do {
    void* buffer = nullptr;
    std::uint32_t* length = nullptr;
    std::uint8_t piece = 0;
    void* indicator = nullptr;
    std::uint16_t* code = nullptr;
    expect(define.callback(define.context, &define, row, &buffer, &length, &piece, &indicator, &code) ==
                   kOciContinue &&
               *length > 0,
           "a callback gives a buffer and OCI_CONTINUE");
    *length = static_cast<std::uint32_t>(rest.copy(static_cast<char*>(buffer), *length));
    *static_cast<std::int16_t*>(indicator) = value ? 0 : -1;
    rest.remove_prefix(*length);
  } while (!rest.empty());
}

/// False if the value is cut.
bool give(Define& define, std::uint32_t row, const std::optional<std::string>& value) {
  if (define.is_dynamic) {
    give_pieces(define, row, value);
    return true;
  }
  define.indicators[row] = value ? 0 : -1;
  if (!value) return true;
  char* const place = define.values + (row * define.width);
  if (define.external == kSqltClob || define.external == kSqltBlob) {
    Handles::as<Locator>(*reinterpret_cast<void**>(place)).id = *value;
    return true;
  }
  std::memset(place, '?', define.width);
  define.lengths[row] = static_cast<std::uint32_t>(value->copy(place, define.width));
  if (value->size() > define.width) define.indicators[row] = static_cast<std::int16_t>(value->size());
  return value->size() <= define.width;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void OCIClientVersion(int* major, int* minor, int* update, int* patch, int* port_update) {
  const char* chosen = std::getenv("STAND_IN_RELEASE");
  *major = chosen != nullptr ? std::stoi(chosen) : 19;
  *minor = *update = *patch = *port_update = 0;
}

int OCIEnvNlsCreate(void** envp, std::uint32_t mode, void* ctxp, void* malocfp, void* ralocfp, void* mfreefp,
                    std::size_t xtramemsz, void** usrmempp, std::uint16_t charset, std::uint16_t ncharset) {
  expect(mode == 1, "an environment that threads use is OCI_THREADED");
  expect(!ctxp && !malocfp && !ralocfp && !mfreefp && xtramemsz == 0 && !usrmempp, "no memory is managed");
  expect(charset != 0 && ncharset != 0, "the character sets do not come from NLS_LANG");
  expect(charset != 2000 && ncharset != 2000, "AL16UTF16 is no character set of a client");
  auto* const environment = Handles::make<Environment>(nullptr);
  environment->charset = charset;
  environment->national_charset = ncharset;
  *envp = environment;
  return kOciSuccess;
}

int OCIHandleAlloc(const void* parenth, void** hndlpp, std::uint32_t type, std::size_t /*xtramem_sz*/,
                   void** /*usrmempp*/) {
  auto* const environment = &Handles::as<Environment>(parenth);
  switch (type) {
    case Errors::kType:
      *hndlpp = Handles::make<Errors>(environment);
      break;
    case Service::kType:
      *hndlpp = Handles::make<Service>(environment);
      break;
    case Server::kType:
      *hndlpp = Handles::make<Server>(environment);
      break;
    case Session::kType:
      *hndlpp = Handles::make<Session>(environment);
      break;
    default:
      expect(false, "OCIHandleAlloc makes errors, services, servers and sessions");
  }
  return kOciSuccess;
}

int OCIHandleFree(void* hndlp, std::uint32_t type) {
  expect(type != Statement::kType && type != Locator::kType,
         "statements and locators have calls of their own");
  expect(type != Server::kType || !Handles::as<Server>(hndlp).link,
         "a server is detached before it is freed");
  Handles::free(hndlp, type);
  return kOciSuccess;
}

int OCIDescriptorAlloc(const void* parenth, void** descpp, std::uint32_t type, std::size_t /*xtramem_sz*/,
                       void** /*usrmempp*/) {
  expect(type == Locator::kType, "the descriptors are LOB locators");
  *descpp = Handles::make<Locator>(&Handles::as<Environment>(parenth));
  return kOciSuccess;
}

int OCIDescriptorFree(void* descp, std::uint32_t type) {
  Handles::free(&Handles::as<Locator>(descp), type);
  return kOciSuccess;
}

int OCIAttrSet(void* trgthndlp, std::uint32_t trghndltyp, void* attributep, std::uint32_t size,
               std::uint32_t attrtype, void* errhp) {
  Handles::as<Errors>(errhp);
  const auto text = [&] { return std::string(static_cast<const char*>(attributep), size); };
  const auto number = [&] { return *static_cast<const std::uint32_t*>(attributep); };
  switch (attrtype) {
    case 6:
      Handles::as<Service>(trgthndlp, trghndltyp).server = &Handles::as<Server>(attributep);
      break;
    case 7:
      Handles::as<Service>(trgthndlp, trghndltyp).session = &Handles::as<Session>(attributep);
      break;
    case 22:
      Handles::as<Session>(trgthndlp, trghndltyp).user = text();
      break;
    case 23:
      Handles::as<Session>(trgthndlp, trghndltyp).password = text();
      break;
    case 32:
      Handles::as<Define>(trgthndlp, trghndltyp).form = *static_cast<std::uint8_t*>(attributep);
      break;
    case 436:
      Handles::as<Server>(trgthndlp, trghndltyp).receive_timeout_ms = number();
      break;
    case 531:
      Handles::as<Service>(trgthndlp, trghndltyp).call_timeout_ms = number();
      break;
    default:
      expect(false, "only known attributes are set");
  }
  return kOciSuccess;
}

int OCIAttrGet(const void* trgthndlp, std::uint32_t trghndltyp, void* attributep, std::uint32_t* /*sizep*/,
               std::uint32_t attrtype, void* errhp) {
  Handles::as<Errors>(errhp);
  expect(attrtype == 197, "only OCI_ATTR_ROWS_FETCHED is read");
  *static_cast<std::uint32_t*>(attributep) = Handles::as<Statement>(trgthndlp, trghndltyp).rows_fetched;
  return kOciSuccess;
}

int OCIErrorGet(void* hndlp, std::uint32_t recordno, char* /*sqlstate*/, std::int32_t* errcodep, char* bufp,
                std::uint32_t bufsiz, std::uint32_t type) {
  const OraError& error = Handles::as<Errors>(hndlp, type).last;
  if (recordno != 1 || error.code == 0) return kOciNoData;
  *errcodep = error.code;
  *std::format_to_n(bufp, bufsiz - 1, "ORA-{:05}: {}\nHelp: see the manual\n", error.code, error.text).out =
      0;
  return kOciSuccess;
}

int OCIServerAttach(void* srvhp, void* errhp, const char* dblink, std::int32_t dblink_len,
                    std::uint32_t mode) {
  return reporting(errhp, [&] {
    auto& server = Handles::as<Server>(srvhp);
    expect(mode == 0 && !server.link, "a server is attached once");
    server.descriptor = resolve({dblink, static_cast<std::size_t>(dblink_len)});
    constexpr std::string_view kAddress = "(HOST=127.0.0.1)(PORT=";
    const std::size_t at = server.descriptor.find(kAddress);
    if (at == std::string::npos)
      throw OraError{.code = 12545, .text = "Connect failed because target host or object does not exist"};
    server.link =
        std::make_unique<Link>(std::stoi(server.descriptor.substr(at + kAddress.size())), link_errors());
    return kOciSuccess;
  });
}

int OCIServerDetach(void* srvhp, void* errhp, std::uint32_t /*mode*/) {
  Handles::as<Errors>(errhp);
  auto& server = Handles::as<Server>(srvhp);
  expect(server.link && !server.has_session, "a server is detached once, after its session has ended");
  server.link.reset();
  return kOciSuccess;
}

int OCISessionBegin(void* svchp, void* errhp, void* usrhp, std::uint32_t credt, std::uint32_t mode) {
  return reporting(errhp, [&] {
    auto& server = Handles::as<Server>(Handles::as<Service>(svchp).server);
    auto& session = Handles::as<Session>(usrhp);
    expect(server.link && credt == 1 && mode == 0, "a session begins on an attached server, by password");
    expect(server.receive_timeout_ms > 0, "no login waits without limit");
    const Environment& environment = *session.environment;
    const Message warnings =
        server.link->ask({"login", server.descriptor, session.user, session.password,
                          std::to_string(environment.charset), std::to_string(environment.national_charset)},
                         server.receive_timeout_ms);
    session.is_begun = server.has_session = true;
    return warnings.empty() ? kOciSuccess : kOciSuccessWithInfo;
  });
}

int OCISessionEnd(void* svchp, void* errhp, void* usrhp, std::uint32_t /*mode*/) {
  Handles::as<Errors>(errhp);
  auto& session = Handles::as<Session>(usrhp);
  expect(session.is_begun, "only a session that has begun is ended");
  session.is_begun = Handles::as<Server>(Handles::as<Service>(svchp).server).has_session = false;
  return kOciSuccess;
}

int OCIBreak(void* hndlp, void* errhp) {
  Handles::as<Errors>(errhp);
  Handles::as<Server>(Handles::as<Service>(hndlp).server).link->interrupt();
  return kOciSuccess;
}

int OCIStmtPrepare2(void* svchp, void** stmtp, void* errhp, const char* stmt, std::uint32_t stmt_len,
                    const char* key, std::uint32_t key_len, std::uint32_t language, std::uint32_t mode) {
  Handles::as<Errors>(errhp);
  expect(key == nullptr && key_len == 0 && language == 1 && mode == 0, "a statement is plain and native");
  auto* const statement = Handles::make<Statement>(Handles::as<Service>(svchp).environment);
  statement->service = svchp;
  statement->sql.assign(stmt, stmt_len);
  *stmtp = statement;
  return kOciSuccess;
}

int OCIStmtRelease(void* stmtp, void* errhp, const char* /*key*/, std::uint32_t /*key_len*/,
                   std::uint32_t /*mode*/) {
  Handles::as<Errors>(errhp);
  for (const auto& [position, define] : Handles::as<Statement>(stmtp).defines)
    Handles::free(define, Define::kType);
  Handles::free(stmtp, Statement::kType);
  return kOciSuccess;
}

int OCIBindByName(void* stmtp, void** bindp, void* errhp, const char* placeholder, std::int32_t placeh_len,
                  void* valuep, std::int32_t value_sz, std::uint16_t dty, void* /*indp*/,
                  std::uint16_t* /*alenp*/, std::uint16_t* /*rcodep*/, std::uint32_t maxarr_len,
                  std::uint32_t* curelep, std::uint32_t mode) {
  Handles::as<Errors>(errhp);
  expect(*bindp == nullptr && maxarr_len == 0 && curelep == nullptr && mode == 0, "a bind is new and scalar");
  expect(dty == kSqltChr || (dty == kSqltUin && value_sz == 8), "a bind is text or a number of 8 bytes");
  Handles::as<Statement>(stmtp).binds[{placeholder, static_cast<std::size_t>(placeh_len)}] = {
      .external = dty, .value = static_cast<const char*>(valuep), .size = static_cast<std::size_t>(value_sz)};
  return kOciSuccess;
}

int OCIStmtExecute(void* svchp, void* stmtp, void* errhp, std::uint32_t iters, std::uint32_t rowoff,
                   const void* snap_in, void* snap_out, std::uint32_t mode) {
  return reporting(errhp, [&] {
    auto& statement = Handles::as<Statement>(stmtp);
    const bool is_query = statement.sql.starts_with("SELECT");
    expect(iters == (is_query ? 0 : 1), "a query without defines is executed no times, and all else once");
    expect(svchp == statement.service && rowoff == 0 && !snap_in && !snap_out && mode == 0,
           "an execution is plain");
    Message request{"execute", statement.sql};
    for (const auto& [name, bind] : statement.binds) {
      std::uint64_t number = 0;
      if (bind.external == kSqltUin) std::memcpy(&number, bind.value, sizeof number);
      request.insert(request.end(), {name, std::to_string(bind.external),
                                     bind.external == kSqltUin ? std::to_string(number)
                                                               : std::string(bind.value, bind.size)});
    }
    ask(svchp, request);
    statement.has_rows = is_query;
    return kOciSuccess;
  });
}

int OCIDefineByPos2(void* stmtp, void** defnp, void* errhp, std::uint32_t position, void* valuep,
                    std::int64_t value_sz, std::uint16_t dty, void* indp, std::uint32_t* rlenp,
                    std::uint16_t* /*rcodep*/, std::uint32_t mode) {
  Handles::as<Errors>(errhp);
  auto& statement = Handles::as<Statement>(stmtp);
  expect(*defnp == nullptr && position == statement.defines.size() + 1, "columns are defined once, from 1");
  expect(value_sz > 0 && value_sz <= INT_MAX, "a define has a size");
  expect(mode == 2 ? valuep == nullptr : mode == 0 && valuep && indp, "a define has buffers, or is dynamic");
  auto* const define = Handles::make<Define>(statement.environment);
  define->external = dty;
  define->values = static_cast<char*>(valuep);
  define->width = static_cast<std::size_t>(value_sz);
  define->indicators = static_cast<std::int16_t*>(indp);
  define->lengths = rlenp;
  define->is_dynamic = mode == 2;
  *defnp = statement.defines[position] = define;
  return kOciSuccess;
}

int OCIDefineDynamic(void* defnp, void* errhp, void* octxp, Callback ocbfp) {
  Handles::as<Errors>(errhp);
  auto& define = Handles::as<Define>(defnp);
  expect(define.is_dynamic, "a callback needs OCI_DYNAMIC_FETCH");
  define.callback = ocbfp;
  define.context = octxp;
  return kOciSuccess;
}

int OCIStmtFetch2(void* stmtp, void* errhp, std::uint32_t nrows, std::uint16_t orientation,
                  std::int32_t /*offset*/, std::uint32_t mode) {
  return reporting(errhp, [&] {
    auto& statement = Handles::as<Statement>(stmtp);
    expect(statement.has_rows, "a fetch comes after the execution, and not after the end or an error");
    expect(nrows > 0 && orientation == 2 && mode == 0 && !statement.defines.empty(),
           "a fetch takes the next rows");
    statement.has_rows = false;
    Message request{"fetch", std::to_string(nrows)};
    for (const auto& [position, define] : statement.defines)
      request.emplace_back(std::format("{} {} {:d}", define->external, define->form, define->is_dynamic));
    const Message values = ask(statement.service, request);
    statement.rows_fetched = static_cast<std::uint32_t>(values.size() / statement.defines.size());
    auto value = values.begin();
    bool is_whole = true;
    for (std::uint32_t row = 0; row < statement.rows_fetched; ++row) {
      for (const auto& [position, define] : statement.defines) is_whole &= give(*define, row, *value++);
    }
    statement.has_rows = statement.rows_fetched == nrows;
    if (!statement.has_rows) return kOciNoData;
    return is_whole ? kOciSuccess : kOciSuccessWithInfo;
  });
}

int OCILobRead2(void* svchp, void* errhp, void* locp, std::uint64_t* byte_amtp, std::uint64_t* char_amtp,
                std::uint64_t offset, void* bufp, std::uint64_t bufl, std::uint8_t piece, void* /*ctxp*/,
                void* cbfp, std::uint16_t csid, std::uint8_t csfrm) {
  return reporting(errhp, [&] {
    auto& locator = Handles::as<Locator>(locp);
    expect(cbfp == nullptr && piece == (locator.content ? 2 : 1),
           "a LOB is polled from its first piece to its last");
    if (!locator.content) {
      expect(offset == 1 && *byte_amtp == 0 && *char_amtp == 0, "all of a LOB is asked for");
      locator.content =
          ask(svchp, {"lob", locator.id, std::to_string(csid), std::to_string(csfrm)}).at(0).value_or("");
      locator.at = 0;
    }
    // The manual does not promise that a piece fills the buffer.
    *byte_amtp = locator.content->copy(static_cast<char*>(bufp), bufl - (bufl / 8), locator.at);
    locator.at += *byte_amtp;
    if (locator.at < locator.content->size()) return kOciNeedData;
    locator.content.reset();
    return kOciSuccess;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace stand_in
