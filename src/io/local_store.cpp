#include "io/local_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "io/crash_point.h"
#include "io/file.h"
#include "model/bytes.h"

namespace tc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFix =
    "Set target.root to a folder that this user can write, on a disk with room.";
/// Readers pass over names that start with a dot.
constexpr std::string_view kUnfinished = ".tc-unfinished-";
/// Small writes wait for each other, up to this.
constexpr std::size_t kMostHeldBytes = 32 * kKiB;

void sync_folder(const fs::path& folder) { File(folder, O_RDONLY | O_DIRECTORY, 0, kFix).sync(); }

/// Makes the names of new objects durable.
void settle(const fs::path& folder) {
  sync_folder(folder);
  crash_point(Step::lake_object_written);
}

void make_missing_folders(const fs::path& folder) {
  if (std::error_code code; fs::exists(folder, code)) return;
  make_missing_folders(folder.parent_path());
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) throw file_error("create", folder, errno, kFix);
  sync_folder(folder.parent_path());
}

void make_folder(const fs::path& folder) {
  // A folder that another thread has just made may not be durable yet.
  static std::shared_mutex mutex;
  std::error_code code;
  if (const std::shared_lock lock(mutex); fs::exists(folder, code)) return;
  const std::scoped_lock lock(mutex);
  make_missing_folders(folder);
}

/// A writer holds a lock on its unfinished file, so one without a lock was left by a kill.
void remove_if_abandoned(const fs::path& path) {
  FileDescriptor file;
  file.reset(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (file.get() >= 0 && ::flock(file.get(), LOCK_SH | LOCK_NB) == 0) ::unlink(path.c_str());
}

/// Written without a name where the file system allows, so that a kill seldom leaves anything behind.
class NewFile final : public Upload {
 public:
  explicit NewFile(fs::path path) : path_(std::move(path)) {
    make_folder(path_.parent_path());
    try {
      file_ = std::make_unique<File>(path_.parent_path(), O_WRONLY | O_TMPFILE, 0666, kFix);
      source_ = "/proc/self/fd/" + std::to_string(file_->descriptor());
    } catch (const Error&) {
      // Until it is locked, a listing can take it for abandoned.
      while (source_.empty()) {
        temporary_.clear();
        file_ = std::make_unique<File>(name_temporary(), O_WRONLY | O_CREAT | O_EXCL, 0666, kFix);
        if (std::error_code code; try_lock() && (fs::exists(temporary_, code) || code)) source_ = temporary_;
      }
    }
  }
  ~NewFile() override {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  void write(std::string_view bytes) override {
    if (held_.size() + bytes.size() <= kMostHeldBytes) {
      held_ += bytes;
      return;
    }
    file_->append(std::exchange(held_, {}));
    file_->append(bytes);
    // The disk works while the rest is made, and the last sync has little left to wait for.
    if (file_->size() - flushed_ < 4 * kMiB) return;
    ::sync_file_range(file_->descriptor(), static_cast<off_t>(flushed_), 0, SYNC_FILE_RANGE_WRITE);
    flushed_ = file_->size();
  }

  void finish() override {
    name();
    settle(path_.parent_path());
  }

  /// The name is not durable yet.
  void name() {
    if (!link(path_)) throw file_error("create", path_, EEXIST, kFix);
  }

  /// False if the name is taken. A rename would overwrite.
  bool create() {
    const bool linked = link(path_);
    settle(path_.parent_path());
    return linked;
  }

  void replace() {
    std::ignore = try_lock();
    link(name_temporary());
    crash_point(Step::lake_object_staged);
    if (::rename(temporary_.c_str(), path_.c_str()) != 0) throw file_error("replace", path_, errno, kFix);
    temporary_.clear();
    settle(path_.parent_path());
  }

 private:
  /// Also true where the file system has no locks, as nothing is taken for abandoned there.
  [[nodiscard]] bool try_lock() const {
    return ::flock(file_->descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }

  const fs::path& name_temporary() {
    if (temporary_.empty()) temporary_ = path_.parent_path() / (std::string(kUnfinished) + unique_name());
    return temporary_;
  }

  bool link(const fs::path& to) {
    file_->append(std::exchange(held_, {}));
    file_->sync();
    if (::linkat(AT_FDCWD, source_.c_str(), AT_FDCWD, to.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
    if (errno != EEXIST) throw file_error("create", to, errno, kFix);
    return false;
  }

  fs::path path_;
  fs::path temporary_;
  fs::path source_;
  std::unique_ptr<File> file_;
  std::string held_;
  std::uint64_t flushed_ = 0;
};

/// One byte is as atomic in place, and that takes no new file. Iceberg's version hint mostly changes so.
bool try_change_last_byte(const fs::path& path, std::string_view bytes) {
  struct stat status{};
  if (bytes.empty() || ::lstat(path.c_str(), &status) != 0 ||
      std::cmp_not_equal(status.st_size, bytes.size()))
    return false;
  // A copy of the lake that was made with links must stay as it is.
  if (!S_ISREG(status.st_mode) || status.st_nlink != 1 || ::access(path.c_str(), R_OK | W_OK) != 0)
    return false;
  File file(path, O_RDWR, 0, kFix);
  const std::size_t last = bytes.size() - 1;
  if (file.size() != bytes.size() || !file.read_all().starts_with(bytes.substr(0, last))) return false;
  file.write(last, bytes.substr(last));
  file.sync();
  crash_point(Step::lake_object_written);
  return true;
}

class LocalStore final : public ObjectStore {
 public:
  explicit LocalStore(const fs::path& root) : root_(fs::absolute(root)) {}

  [[nodiscard]] std::string url(const std::string& key) const override {
    return (root_ / key).lexically_normal();
  }

  std::optional<std::string> get(const std::string& key) override {
    if (!exists(key)) return std::nullopt;
    try {
      return File(root_ / key, O_RDONLY, 0, kFix).read_all();
    } catch (const Error&) {
      if (exists(key)) throw;
      return std::nullopt;
    }
  }

  std::optional<std::uint64_t> size(const std::string& key) override {
    std::error_code code;
    const std::uint64_t bytes = fs::file_size(root_ / key, code);
    if (code && code.value() != ENOENT) throw file_error("read", root_ / key, code.value(), kFix);
    return code ? std::nullopt : std::optional(bytes);
  }

  void read(const std::string& key, std::uint64_t offset, std::span<char> into) override {
    File(root_ / key, O_RDONLY, 0, kFix).read(offset, into);
  }

  std::vector<std::string> list(const std::string& folder) override {
    std::vector<std::string> names;
    std::error_code code;
    for (const fs::directory_entry& entry : fs::directory_iterator(root_ / folder, code)) {
      const std::string name = entry.path().filename();
      if (std::error_code gone; !name.starts_with(kUnfinished)) {
        names.push_back(entry.is_directory(gone) ? name + '/' : name);
      } else {
        remove_if_abandoned(entry.path());
      }
    }
    if (code && code.value() != ENOENT) throw file_error("list", root_ / folder, code.value(), kFix);
    std::ranges::sort(names);
    return names;
  }

  void tidy(const std::string& folder) override { std::ignore = list(folder); }

  void put(const std::string& key, std::string_view bytes) override {
    if (try_change_last_byte(root_ / key, bytes)) return;
    NewFile file(root_ / key);
    file.write(bytes);
    file.replace();
  }

  bool create(const std::string& key, std::string_view bytes) override {
    NewFile file(root_ / key);
    file.write(bytes);
    return file.create() || get(key) == bytes;
  }

  std::unique_ptr<Upload> upload(const std::string& key) override {
    return std::make_unique<NewFile>(root_ / key);
  }

  void add_all(std::span<const Object> objects) override {
    std::set<fs::path> folders;
    for (const auto& [key, bytes] : objects) {
      NewFile file(root_ / key);
      file.write(bytes);
      file.name();
      folders.insert((root_ / key).parent_path());
    }
    for (const fs::path& folder : folders) settle(folder);
  }

  void remove(const std::string& key) override {
    std::error_code code;
    fs::remove(root_ / key, code);
    if (code && code.value() != ENOTEMPTY) throw file_error("remove", root_ / key, code.value(), kFix);
    crash_point(Step::lake_object_removed);
  }

 private:
  fs::path root_;
};

}  // namespace

std::unique_ptr<ObjectStore> make_local_store(const fs::path& root) {
  return std::make_unique<LocalStore>(root);
}

}  // namespace tc
