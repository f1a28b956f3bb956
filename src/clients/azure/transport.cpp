#include "clients/azure/transport.h"

#include <azure/core/http/curl_transport.hpp>

#include "io/certificates.h"

// When a connection closes before the reply, the SDK's transport sends the request again by itself, but
// does not rewind its body. The server then waits for a body that never comes.

namespace tc::azure {
namespace {

namespace http = Azure::Core::Http;
using Azure::Core::Context;
using Azure::Core::IO::BodyStream;

/// Starts again once it has been read to its end.
class RepeatingBody final : public BodyStream {
 public:
  explicit RepeatingBody(BodyStream& body) : body_(body) {}

  [[nodiscard]] std::int64_t Length() const override { return body_.Length(); }
  void Rewind() override { body_.Rewind(); }

 private:
  std::size_t OnRead(std::uint8_t* into, std::size_t size, const Context& context) override {
    const std::size_t read = body_.Read(into, size, context);
    if (read == 0) Rewind();
    return read;
  }

  BodyStream& body_;
};

class Transport final : public http::HttpTransport {
 public:
  explicit Transport(const http::CurlTransportOptions& options) : curl_(options) {}

  std::unique_ptr<http::RawResponse> Send(http::Request& request, const Context& context) override {
    if (request.GetBodyStream()->Length() == 0) return curl_.Send(request, context);
    RepeatingBody body(*request.GetBodyStream());
    http::Request repeatable(request.GetMethod(), request.GetUrl(), &body);
    for (const auto& [name, value] : request.GetHeaders()) repeatable.SetHeader(name, value);
    std::unique_ptr<http::RawResponse> response = curl_.Send(repeatable, context);
    // The reply's stream refers to the request, so it is read while that lives.
    const std::vector<std::uint8_t> reply = response->ExtractBodyStream()->ReadToEnd(context);
    response->SetBodyStream(std::make_unique<OwnedBody>(reply));
    return response;
  }

 private:
  class OwnedBody final : public BodyStream {
   public:
    explicit OwnedBody(std::vector<std::uint8_t> bytes) : bytes_(std::move(bytes)), stream_(bytes_) {}
    [[nodiscard]] std::int64_t Length() const override { return stream_.Length(); }

   private:
    std::size_t OnRead(std::uint8_t* into, std::size_t size, const Context& context) override {
      return stream_.Read(into, size, context);
    }

    std::vector<std::uint8_t> bytes_;
    Azure::Core::IO::MemoryBodyStream stream_;
  };

  http::CurlTransport curl_;
};

}  // namespace

std::shared_ptr<http::HttpTransport> make_transport() {
  http::CurlTransportOptions options;
  const Authorities authorities = trusted_authorities();
  options.CAInfo = authorities.file;
  options.CAPath = authorities.folder;
  options.ConnectionTimeout = std::chrono::seconds(10);
  return std::make_shared<Transport>(options);
}

}  // namespace tc::azure
