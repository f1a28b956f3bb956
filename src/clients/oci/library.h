// The part of the Oracle Call Interface that is used, declared here as Oracle's headers cannot be shipped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tc::oci {

/// OCI_SUCCESS and the other results.
constexpr int kSuccess = 0;
constexpr int kSuccessWithInfo = 1;
constexpr int kNeedData = 99;
constexpr int kNoData = 100;
constexpr int kError = -1;
constexpr int kContinue = -24200;

constexpr std::uint32_t kDefault = 0;
constexpr std::uint32_t kThreaded = 1;
constexpr std::uint32_t kDynamicFetch = 2;
/// OCI_CRED_RDBMS
constexpr std::uint32_t kByPassword = 1;
constexpr std::uint32_t kNativeSyntax = 1;
constexpr std::uint16_t kFetchNext = 2;
constexpr std::uint8_t kFirstPiece = 1;
constexpr std::uint8_t kNextPiece = 2;
/// SQLCS_IMPLICIT and SQLCS_NCHAR
constexpr std::uint8_t kDatabaseForm = 1;
constexpr std::uint8_t kNationalForm = 2;
/// OCI_UTF16ID, which is in this machine's byte order.
constexpr std::uint16_t kNativeUtf16 = 1000;
constexpr std::int16_t kNullIndicator = -1;

/// OCI_HTYPE_*, and OCI_DTYPE_LOB.
namespace handle_type {
constexpr std::uint32_t kEnvironment = 1;
constexpr std::uint32_t kErrors = 2;
constexpr std::uint32_t kService = 3;
constexpr std::uint32_t kStatement = 4;
constexpr std::uint32_t kDefine = 6;
constexpr std::uint32_t kServer = 8;
constexpr std::uint32_t kSession = 9;
constexpr std::uint32_t kLocator = 50;
}  // namespace handle_type

/// OCI_ATTR_*
namespace attribute {
constexpr std::uint32_t kServer = 6;
constexpr std::uint32_t kSession = 7;
constexpr std::uint32_t kUser = 22;
constexpr std::uint32_t kPassword = 23;
constexpr std::uint32_t kCharsetForm = 32;
constexpr std::uint32_t kRowsFetched = 197;
constexpr std::uint32_t kReceiveTimeout = 436;
constexpr std::uint32_t kCallTimeout = 531;
}  // namespace attribute

/// SQLT_*
namespace external {
constexpr std::uint16_t kChr = 1;
/// A length byte, then the stored form.
constexpr std::uint16_t kVnu = 6;
constexpr std::uint16_t kDat = 12;
constexpr std::uint16_t kBin = 23;
constexpr std::uint16_t kUin = 68;
constexpr std::uint16_t kClob = 112;
constexpr std::uint16_t kBlob = 113;
}  // namespace external

/// Gives a buffer for the next piece of a value.
using DefineCallback = std::int32_t (*)(void* context, void* define, std::uint32_t row, void** buffer,
                                        std::uint32_t** length, std::uint8_t* piece, void** indicator,
                                        std::uint16_t** code);

struct Library {
  void (*client_version)(int* major, int* minor, int* update, int* patch, int* port_update);
  int (*create_environment)(void** environment, std::uint32_t mode, void* context, void* allocate,
                            void* reallocate, void* free, std::size_t extra_bytes, void** extra,
                            std::uint16_t charset, std::uint16_t national_charset);
  int (*allocate_handle)(const void* environment, void** handle, std::uint32_t type, std::size_t extra_bytes,
                         void** extra);
  int (*free_handle)(void* handle, std::uint32_t type);
  int (*allocate_descriptor)(const void* environment, void** descriptor, std::uint32_t type,
                             std::size_t extra_bytes, void** extra);
  int (*free_descriptor)(void* descriptor, std::uint32_t type);
  int (*set)(void* handle, std::uint32_t type, void* value, std::uint32_t size, std::uint32_t attribute,
             void* errors);
  int (*get)(const void* handle, std::uint32_t type, void* value, std::uint32_t* size,
             std::uint32_t attribute, void* errors);
  int (*get_error)(void* errors, std::uint32_t record, char* state, std::int32_t* code, char* message,
                   std::uint32_t size, std::uint32_t type);
  int (*attach)(void* server, void* errors, const char* descriptor, std::int32_t size, std::uint32_t mode);
  int (*detach)(void* server, void* errors, std::uint32_t mode);
  int (*begin_session)(void* service, void* errors, void* session, std::uint32_t credentials,
                       std::uint32_t mode);
  int (*end_session)(void* service, void* errors, void* session, std::uint32_t mode);
  int (*interrupt)(void* service, void* errors);
  int (*prepare)(void* service, void** statement, void* errors, const char* sql, std::uint32_t size,
                 const char* key, std::uint32_t key_size, std::uint32_t language, std::uint32_t mode);
  int (*release)(void* statement, void* errors, const char* key, std::uint32_t key_size, std::uint32_t mode);
  int (*bind)(void* statement, void** bind, void* errors, const char* name, std::int32_t name_size,
              void* value, std::int32_t size, std::uint16_t type, void* indicator, std::uint16_t* lengths,
              std::uint16_t* codes, std::uint32_t array_size, std::uint32_t* elements, std::uint32_t mode);
  int (*define)(void* statement, void** define, void* errors, std::uint32_t position, void* values,
                std::int64_t width, std::uint16_t type, void* indicators, std::uint32_t* lengths,
                std::uint16_t* codes, std::uint32_t mode);
  int (*define_dynamic)(void* define, void* errors, void* context, DefineCallback callback);
  int (*execute)(void* service, void* statement, void* errors, std::uint32_t times, std::uint32_t first_row,
                 const void* snapshot_in, void* snapshot_out, std::uint32_t mode);
  int (*fetch)(void* statement, void* errors, std::uint32_t rows, std::uint16_t orientation,
               std::int32_t offset, std::uint32_t mode);
  int (*read_lob)(void* service, void* errors, void* locator, std::uint64_t* bytes, std::uint64_t* characters,
                  std::uint64_t offset, void* buffer, std::uint64_t size, std::uint8_t piece, void* context,
                  void* callback, std::uint16_t charset, std::uint8_t form);
};

/// `path` is libclntsh or its folder, or empty for the one that the loader finds. Throws an Error that says
/// what to install.
[[nodiscard]] Library load_library(const std::string& path);

}  // namespace tc::oci
