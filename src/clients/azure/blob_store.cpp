#include "clients/azure/blob_store.h"

#include <algorithm>
#include <azure/core/base64.hpp>
#include <azure/identity/client_secret_credential.hpp>
#include <azure/identity/managed_identity_credential.hpp>
#include <azure/storage/blobs.hpp>
#include <deque>
#include <format>
#include <future>
#include <map>
#include <mutex>

#include "clients/azure/transport.h"
#include "io/file.h"
#include "model/bytes.h"
#include "model/error.h"

namespace tc::azure {
namespace {

namespace blobs = Azure::Storage::Blobs;
using Azure::Core::Http::HttpStatusCode;
using Azure::Storage::StorageException;

constexpr std::size_t kBlockBytes = 4 * kMiB;
constexpr std::size_t kBlocksUnderWay = 3;
/// A blob that holds no more than a number points to others, as Iceberg's version hint does.
constexpr std::size_t kLargestPointerBytes = 20;
constexpr int kMostPointerTries = 10;

void set_up(Azure::Core::_internal::ClientOptions& options, const std::stop_token& stop) {
  options.Transport.Transport = make_transport(stop);
  options.Retry.MaxRetries = 0;
  options.Telemetry.ApplicationId = "twincommit";
}

// Each credential is made explicitly: the SDK's default one would try every way in turn. They renew their
// tokens by themselves.
blobs::BlobContainerClient connect(const Account& account, const std::stop_token& stop) {
  const std::string url = account.endpoint + '/' + account.container;
  blobs::BlobClientOptions options;
  set_up(options, stop);
  if (account.auth == Auth::account_key) {
    return blobs::BlobContainerClient(
        url, std::make_shared<Azure::Storage::StorageSharedKeyCredential>(account.name, account.account_key),
        options);
  }
  Azure::Core::Credentials::TokenCredentialOptions token_options;
  set_up(token_options, stop);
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

/// A 404 without such a code is about the container, or comes from a proxy.
bool is_missing(const StorageException& error) {
  return error.ErrorCode == "BlobNotFound" || error.ErrorCode == "PathNotFound";
}

bool is_conflict(const StorageException& error) {
  return error.ErrorCode == "BlobAlreadyExists" || error.ErrorCode == "PathAlreadyExists" ||
         error.StatusCode == HttpStatusCode::PreconditionFailed;
}

/// The SDK's words, without the token service's reply, which its JSON parser quotes.
std::string_view without_reply(std::string_view words) {
  return words.contains("json.exception") ? "The reply was cut short, or is not the JSON of a token."
                                          : words.substr(0, words.find('\n'));
}

/// Hadoop's drivers, and a hierarchical namespace, keep a folder as a blob.
bool is_folder(const blobs::Models::BlobItem& item) {
  const auto mark = item.Details.Metadata.find("hdi_isfolder");
  return mark != item.Details.Metadata.end() && mark->second == "true" && !item.Name.ends_with('/');
}

class BlobStore final : public ObjectStore {
 public:
  BlobStore(const Account& account, const std::stop_token& stop)
      : account_(account), stop_(stop), container_(connect(account, stop)) {}

  [[nodiscard]] std::size_t requests_at_once() const override { return kRequestsAtOnce; }

  [[nodiscard]] std::string url(const std::string& key) const override {
    return std::format("{}/{}/{}", account_.endpoint, account_.container, key);
  }

  std::optional<std::string> get(const std::string& key) override {
    return call("read", key, [&]() -> std::optional<std::string> {
      try {
        const auto response = blob(key).Download();
        const auto bytes = response.Value.BodyStream->ReadToEnd();
        if (bytes.size() <= kLargestPointerBytes) note_tag(key, response.Value.Details.ETag);
        return std::string(bytes.begin(), bytes.end());
      } catch (const StorageException& error) {
        if (!is_missing(error)) throw;
        return std::nullopt;
      }
    });
  }

  std::optional<std::uint64_t> size(const std::string& key) override {
    return call("read", key, [&]() -> std::optional<std::uint64_t> {
      try {
        return blob(key).GetProperties().Value.BlobSize;
      } catch (const StorageException& error) {
        if (!is_missing(error)) throw;
        return std::nullopt;
      }
    });
  }

  void read(const std::string& key, std::uint64_t offset, std::span<char> into) override {
    if (into.empty()) return;
    call("read", key, [&] {
      blobs::DownloadBlobOptions options;
      options.Range = Azure::Core::Http::HttpRange{.Offset = static_cast<std::int64_t>(offset),
                                                   .Length = std::ssize(into)};
      const auto response = blob(key).Download(options);
      if (response.Value.BodyStream->ReadToCount(reinterpret_cast<std::uint8_t*>(into.data()), into.size()) !=
          into.size()) {
        throw Azure::Core::Http::TransportException("The reply was cut short.");
      }
    });
  }

  std::vector<std::string> list(const std::string& folder) override {
    return call("list", folder, [&] {
      blobs::ListBlobsOptions options;
      if (!folder.empty()) options.Prefix = folder;
      options.Include = blobs::Models::ListBlobsIncludeFlags::Metadata;
      std::vector<std::string> names;
      for (auto page = container_.ListBlobsByHierarchy("/", options); page.HasPage(); page.MoveToNextPage()) {
        for (const auto& item : page.Blobs)
          names.push_back(item.Name.substr(folder.size()) + (is_folder(item) ? "/" : ""));
        for (const std::string& prefix : page.BlobPrefixes) names.push_back(prefix.substr(folder.size()));
      }
      // Some tools mark a folder with a blob of its very name.
      std::erase(names, "");
      std::ranges::sort(names);
      names.erase(std::ranges::unique(names).begin(), names.end());
      return names;
    });
  }

  void put(const std::string& key, std::string_view bytes) override {
    call("write", key, [&] {
      if (bytes.size() <= kLargestPointerBytes) return put_pointer(key, bytes);
      auto body = body_of(bytes);
      blob(key).Upload(body);
    });
  }

  bool create(const std::string& key, std::string_view bytes) override {
    const bool created = call("write", key, [&] {
      blobs::UploadBlockBlobOptions options;
      options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
      auto body = body_of(bytes);
      try {
        blob(key).Upload(body, options);
        return true;
      } catch (const StorageException& error) {
        if (!is_conflict(error)) throw;
        return false;
      }
    });
    // A request is sent again after a lost reply, so the conflict may be with our own write.
    return created || get(key) == bytes;
  }

  std::unique_ptr<Upload> upload(const std::string& key) override {
    return std::make_unique<BlockUpload>(*this, key);
  }

  void remove(const std::string& key) override {
    note_tag(key, {});
    call("remove", key, [&] {
      try {
        blob(key.ends_with('/') ? key.substr(0, key.size() - 1) : key).Delete();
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
      store_.call("write", key_, [&] { store_.blob(key_).CommitBlockList(ids_); });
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
            store_.call("write", key_, [&] {
              auto body = body_of(block);
              store_.blob(key_).StageBlock(id, body);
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

  /// A request that was given up can still arrive, and must not undo a later one. So each names what it
  /// replaces.
  void put_pointer(const std::string& key, std::string_view bytes) {
    Azure::ETag tag = noted_tag(key);
    for (int tries = 1;; ++tries) {
      blobs::UploadBlockBlobOptions options;
      options.AccessConditions.IfMatch = tag;
      if (!tag.HasValue()) options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
      auto body = body_of(bytes);
      try {
        return note_tag(key, blob(key).Upload(body, options).Value.ETag);
      } catch (const StorageException& error) {
        if (tries == kMostPointerTries || (!is_conflict(error) && !is_missing(error))) throw;
      }
      tag = stored_tag(key);
    }
  }

  /// It has no value if there is no such blob.
  [[nodiscard]] Azure::ETag stored_tag(const std::string& key) const try {
    return blob(key).GetProperties().Value.ETag;
  } catch (const StorageException& error) {
    if (!is_missing(error)) throw;
    return {};
  }

  [[nodiscard]] Azure::ETag noted_tag(const std::string& key) {
    const std::scoped_lock lock(tags_mutex_);
    return pointer_tags_[key];
  }

  void note_tag(const std::string& key, const Azure::ETag& tag) {
    const std::scoped_lock lock(tags_mutex_);
    pointer_tags_.erase(key);
    if (tag.HasValue()) pointer_tags_.emplace(key, tag);
  }

  template <class Work>
  std::invoke_result_t<Work> call(std::string_view action, const std::string& key, Work work) {
    const auto failure = [&](ErrorKind kind, std::string_view why, std::string fix) {
      return Error(kind, std::format("Cannot {} {}: {}", action, url(key), why), std::move(fix));
    };
    try {
      return work();
    } catch (const StorageException& error) {
      const auto [kind, fix] = judge(error);
      throw failure(
          kind,
          std::format("the storage answered {} {}.", static_cast<int>(error.StatusCode), error.ErrorCode),
          fix);
    } catch (const Azure::Core::Credentials::AuthenticationException& error) {
      if (stop_.stop_requested()) throw Stopped();
      // The SDK gives the token service's status only in words.
      const std::string_view words = error.what();
      const bool is_refusal = words.contains("error response: 400") ||
                              words.contains("error response: 401") || words.contains("error response: 403");
      throw failure(is_refusal ? ErrorKind::needs_operator : ErrorKind::transient,
                    std::format("no token was given. {}", without_reply(words)), sign_in_fix());
    } catch (const std::exception& error) {
      // The SDK throws all kinds for a reply that is not the storage's.
      if (stop_.stop_requested()) throw Stopped();
      throw failure(ErrorKind::transient, error.what(),
                    "If this goes on, check the network, and target.account or target.endpoint.");
    }
  }

  [[nodiscard]] std::pair<ErrorKind, std::string> judge(const StorageException& error) const {
    if (error.ErrorCode == "ContainerNotFound")
      return {ErrorKind::needs_operator, "Create the container, or correct target.container."};
    if (error.ErrorCode == "ContainerDisabled")
      return {ErrorKind::needs_operator, "Have the account's administrator enable the container."};
    if (error.ErrorCode == "AuthorizationFailure")
      return {ErrorKind::needs_operator,
              "Let this machine through the account's firewall and network rules."};
    if (error.ErrorCode == "InvalidHeaderValue") {
      return {ErrorKind::needs_operator,
              "Check target.endpoint. An emulator must be new enough for our version of the Blob API."};
    }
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
    const std::string place_fix = "Check target.container, target.path and target.endpoint.";
    if (error.StatusCode == HttpStatusCode::BadRequest) return {ErrorKind::needs_operator, place_fix};
    if (error.StatusCode == HttpStatusCode::NotFound) return {ErrorKind::transient, place_fix};
    if (error.ErrorCode == "BlobArchived")
      return {ErrorKind::needs_operator,
              "Rehydrate that blob, and keep lifecycle rules from archiving the lake."};
    if (error.ErrorCode.starts_with("BlobImmutable") || error.ErrorCode == "SnapshotsPresent" ||
        error.ErrorCode == "LeaseIdMissing") {
      return {ErrorKind::needs_operator,
              "Remove the immutability policy, legal hold, snapshots or lease that hold that blob."};
    }
    return {ErrorKind::transient, "If this goes on, look at the storage account's health and limits."};
  }

  [[nodiscard]] std::string sign_in_fix() const {
    if (account_.auth == Auth::account_key)
      return "Check target.account and target.account_key, this machine's clock, and that the account allows "
             "shared keys.";
    if (account_.auth == Auth::managed_identity)
      return "Check that this machine has a managed identity, and target.client_id if it is user-assigned.";
    return "Check target.tenant_id, target.client_id and target.client_secret.";
  }

  Account account_;
  std::stop_token stop_;
  blobs::BlobContainerClient container_;
  std::mutex tags_mutex_;
  /// As each was last read or written.
  std::map<std::string, Azure::ETag> pointer_tags_;
};

}  // namespace

std::unique_ptr<ObjectStore> make_blob_store(const Account& account, const std::stop_token& stop) {
  return std::make_unique<BlobStore>(account, stop);
}

}  // namespace tc::azure
