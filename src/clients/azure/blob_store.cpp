#include "clients/azure/blob_store.h"

#include <algorithm>
#include <azure/core/base64.hpp>
#include <azure/identity/client_secret_credential.hpp>
#include <azure/identity/managed_identity_credential.hpp>
#include <azure/storage/blobs.hpp>
#include <deque>
#include <format>
#include <future>

#include "clients/azure/transport.h"
#include "io/clock.h"
#include "io/file.h"
#include "model/bytes.h"

namespace tc::azure {
namespace {

namespace blobs = Azure::Storage::Blobs;
using Azure::Core::Http::HttpStatusCode;
using Azure::Storage::StorageException;

constexpr std::size_t kBlockBytes = 4 * kMiB;
constexpr std::size_t kBlocksUnderWay = 3;
/// For one call with its retries.
constexpr auto kDeadline = 2min;

void set_up(Azure::Core::_internal::ClientOptions& options) {
  options.Transport.Transport = make_transport();
  options.Retry.MaxRetries = 5;
  options.Retry.RetryDelay = 100ms;
  options.Retry.StatusCodes.insert(HttpStatusCode::TooManyRequests);
  options.Telemetry.ApplicationId = "twincommit";
}

// Each credential is made explicitly: the SDK's default one would try every way in turn. They renew their
// tokens by themselves.
blobs::BlobContainerClient connect(const Account& account) {
  const std::string url = account.endpoint + '/' + account.container;
  blobs::BlobClientOptions options;
  set_up(options);
  if (account.auth == Auth::account_key) {
    return blobs::BlobContainerClient(
        url, std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account.name, account.account_key),
        options);
  }
  Azure::Core::Credentials::TokenCredentialOptions token_options;
  set_up(token_options);
  if (account.auth == Auth::managed_identity) {
    return blobs::BlobContainerClient(
        url, std::make_shared<Azure::Identity::ManagedIdentityCredential>(account.client_id, token_options),
        options);
  }
  return blobs::BlobContainerClient(
      url,
      std::make_shared<Azure::Identity::ClientSecretCredential>(account.tenant_id, account.client_id,
                                                                account.client_secret, token_options),
      options);
}

Azure::Core::IO::MemoryBodyStream body_of(std::string_view bytes) {
  return Azure::Core::IO::MemoryBodyStream(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
}

bool is_missing(const StorageException& error) {
  return error.StatusCode == HttpStatusCode::NotFound && error.ErrorCode != "ContainerNotFound";
}

class BlobStore final : public ObjectStore {
 public:
  BlobStore(const Account& account, const std::stop_token& stop)
      : account_(account), container_(connect(account)), on_stop_(stop, [this] { context_.Cancel(); }) {}

  [[nodiscard]] std::string url(const std::string& key) const override {
    return std::format("{}/{}/{}", account_.endpoint, account_.container, key);
  }

  std::optional<std::string> get(const std::string& key) override {
    return call("read", key, [&](const auto& context) -> std::optional<std::string> {
      try {
        const auto bytes = blob(key).Download({}, context).Value.BodyStream->ReadToEnd(context);
        return std::string(bytes.begin(), bytes.end());
      } catch (const StorageException& error) {
        if (!is_missing(error)) throw;
        return std::nullopt;
      }
    });
  }

  std::optional<std::uint64_t> size(const std::string& key) override {
    return call("read", key, [&](const auto& context) -> std::optional<std::uint64_t> {
      try {
        return blob(key).GetProperties({}, context).Value.BlobSize;
      } catch (const StorageException& error) {
        if (!is_missing(error)) throw;
        return std::nullopt;
      }
    });
  }

  void read(const std::string& key, std::uint64_t offset, std::span<char> into) override {
    if (into.empty()) return;
    call("read", key, [&](const auto& context) {
      blobs::DownloadBlobOptions options;
      options.Range = Azure::Core::Http::HttpRange{.Offset = static_cast<std::int64_t>(offset),
                                                   .Length = std::ssize(into)};
      const auto response = blob(key).Download(options, context);
      if (response.Value.BodyStream->ReadToCount(reinterpret_cast<std::uint8_t*>(into.data()), into.size(),
                                                 context) != into.size()) {
        throw Azure::Core::Http::TransportException("The reply was cut short.");
      }
    });
  }

  std::vector<std::string> list(const std::string& folder) override {
    return call("list", folder, [&](const auto& context) {
      blobs::ListBlobsOptions options;
      if (!folder.empty()) options.Prefix = folder;
      std::vector<std::string> names;
      for (auto page = container_.ListBlobsByHierarchy("/", options, context); page.HasPage();
           page.MoveToNextPage(context)) {
        for (const auto& item : page.Blobs) names.push_back(item.Name.substr(folder.size()));
        for (const std::string& prefix : page.BlobPrefixes) names.push_back(prefix.substr(folder.size()));
      }
      std::ranges::sort(names);
      return names;
    });
  }

  void put(const std::string& key, std::string_view bytes) override {
    call("write", key, [&](const auto& context) {
      auto body = body_of(bytes);
      blob(key).Upload(body, {}, context);
    });
  }

  bool create(const std::string& key, std::string_view bytes) override {
    const bool created = call("write", key, [&](const auto& context) {
      blobs::UploadBlockBlobOptions options;
      options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
      auto body = body_of(bytes);
      try {
        blob(key).Upload(body, options, context);
        return true;
      } catch (const StorageException& error) {
        if (error.ErrorCode != "BlobAlreadyExists" && error.StatusCode != HttpStatusCode::PreconditionFailed)
          throw;
        return false;
      }
    });
    // The SDK sends again after a lost reply, so the conflict may be with our own write.
    return created || get(key) == bytes;
  }

  std::unique_ptr<Upload> upload(const std::string& key) override {
    return std::make_unique<BlockUpload>(*this, key);
  }

  void remove(const std::string& key) override {
    call("remove", key, [&](const auto& context) {
      try {
        blob(key.ends_with('/') ? key.substr(0, key.size() - 1) : key).Delete({}, context);
      } catch (const StorageException& error) {
        if (!is_missing(error) && !key.ends_with('/')) throw;
      }
    });
  }

 private:
  /// Sends a few blocks at a time, while the caller makes the next.
  class BlockUpload final : public Upload {
   public:
    BlockUpload(BlobStore& store, std::string key) : store_(store), key_(std::move(key)) {}

    void write(std::string_view bytes) override {
      while (!bytes.empty()) {
        const std::string_view part = bytes.substr(0, kBlockBytes - block_.size());
        block_ += part;
        bytes.remove_prefix(part.size());
        if (block_.size() == kBlockBytes) send_block();
      }
    }

    void finish() override {
      if (ids_.empty()) return store_.put(key_, block_);
      if (!block_.empty()) send_block();
      for (std::future<void>& sent : under_way_) sent.get();
      store_.call("write", key_,
                  [&](const auto& context) { store_.blob(key_).CommitBlockList(ids_, {}, context); });
    }

   private:
    void send_block() {
      if (under_way_.size() == kBlocksUnderWay) {
        under_way_.front().get();
        under_way_.pop_front();
      }
      const std::string name = unique_name();
      ids_.push_back(Azure::Core::Convert::Base64Encode({name.begin(), name.end()}));
      under_way_.push_back(
          std::async(std::launch::async, [this, id = ids_.back(), block = std::exchange(block_, {})] {
            store_.call("write", key_, [&](const auto& context) {
              auto body = body_of(block);
              store_.blob(key_).StageBlock(id, body, {}, context);
            });
          }));
    }

    BlobStore& store_;
    std::string key_;
    std::string block_;
    std::vector<std::string> ids_;
    std::deque<std::future<void>> under_way_;
  };

  [[nodiscard]] blobs::BlockBlobClient blob(const std::string& key) const {
    return container_.GetBlockBlobClient(key);
  }

  template <class Work>
  std::invoke_result_t<Work, const Azure::Core::Context&> call(std::string_view action,
                                                               const std::string& key, Work work) {
    const auto failure = [&](ErrorKind kind, std::string_view why, std::string fix) {
      return Error(kind, std::format("Cannot {} {}: {}", action, url(key), why), std::move(fix));
    };
    try {
      return work(context_.WithDeadline(Azure::DateTime(std::chrono::system_clock::now() + kDeadline)));
    } catch (const StorageException& error) {
      const auto [kind, fix] = judge(error);
      throw failure(
          kind,
          std::format("the storage answered {} {}.", static_cast<int>(error.StatusCode), error.ErrorCode),
          fix);
    } catch (const Azure::Core::Credentials::AuthenticationException& error) {
      if (context_.IsCancelled()) throw Stopped();
      // The SDK gives the token service's status only in words.
      const std::string_view words = error.what();
      const bool is_refusal = words.contains("error response: 40");
      throw failure(is_refusal ? ErrorKind::needs_operator : ErrorKind::transient,
                    std::format("no token was given. {}", words.substr(0, words.find('\n'))), sign_in_fix());
    } catch (const std::runtime_error& error) {
      if (context_.IsCancelled()) throw Stopped();
      throw failure(ErrorKind::transient, error.what(),
                    "If this goes on, check the network, and target.account or target.endpoint.");
    }
  }

  [[nodiscard]] std::pair<ErrorKind, std::string> judge(const StorageException& error) const {
    if (error.ErrorCode == "ContainerNotFound")
      return {ErrorKind::needs_operator, "Create the container, or correct target.container."};
    const bool is_denied = error.StatusCode == HttpStatusCode::Forbidden ||
                           error.StatusCode == HttpStatusCode::Unauthorized ||
                           error.ErrorCode == "InvalidAuthenticationInfo";
    // A token that has expired on its way is refused like a bad one, and the next connection gets another.
    const bool is_bad_token =
        account_.auth != Auth::account_key &&
        (error.StatusCode == HttpStatusCode::Unauthorized || error.ErrorCode == "AuthenticationFailed");
    if (is_bad_token) return {ErrorKind::transient, sign_in_fix()};
    if (is_denied && account_.auth == Auth::account_key &&
        error.ErrorCode != "AuthorizationPermissionMismatch")
      return {ErrorKind::needs_operator, sign_in_fix()};
    if (is_denied) {
      return {ErrorKind::needs_operator,
              "Give the identity the role Storage Blob Data Contributor on the container or, with a "
              "hierarchical namespace, "
              "the ACL rwx on the path (also as its default) and x on the folders above. Check the account's "
              "firewall too."};
    }
    if (error.StatusCode == HttpStatusCode::BadRequest)
      return {ErrorKind::needs_operator, "Check target.container, target.path and target.endpoint."};
    return {ErrorKind::transient, "If this goes on, look at the storage account's health and limits."};
  }

  [[nodiscard]] std::string sign_in_fix() const {
    if (account_.auth == Auth::account_key)
      return "Check target.account and target.account_key, and that the account allows shared keys.";
    if (account_.auth == Auth::managed_identity)
      return "Check that this machine has a managed identity, and target.client_id if it is user-assigned.";
    return "Check target.tenant_id, target.client_id and target.client_secret.";
  }

  Account account_;
  blobs::BlobContainerClient container_;
  Azure::Core::Context context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace

std::unique_ptr<ObjectStore> make_blob_store(const Account& account, const std::stop_token& stop) {
  return std::make_unique<BlobStore>(account, stop);
}

}  // namespace tc::azure
