#include "io/page_cipher.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>
#include <stdexcept>
#include <utility>

namespace tc {
namespace {

void require_cipher(int result) {
  if (result != 1) throw std::runtime_error("OpenSSL cannot encrypt a spill file with AES-XTS");
}

}  // namespace

PageCipher::PageCipher() { require_cipher(::RAND_priv_bytes(key_.data(), static_cast<int>(key_.size()))); }

void PageCipher::apply(Way way, std::span<char> pages, std::size_t page_bytes, std::uint64_t first) const {
  if (pages.empty()) return;
  static const EVP_CIPHER* const cipher = ::EVP_CIPHER_fetch(nullptr, "AES-128-XTS", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&::EVP_CIPHER_CTX_free)> context(::EVP_CIPHER_CTX_new(),
                                                                                  &::EVP_CIPHER_CTX_free);
  const int encrypts = std::to_underlying(way);
  require_cipher(::EVP_CipherInit_ex2(context.get(), cipher, key_.data(), nullptr, encrypts, nullptr));
  for (; !pages.empty(); pages = pages.subspan(page_bytes)) {
    const std::array<std::uint64_t, 2> tweak{first++, 0};
    require_cipher(::EVP_CipherInit_ex2(context.get(), nullptr, nullptr,
                                        reinterpret_cast<const unsigned char*>(tweak.data()), encrypts,
                                        nullptr));
    auto* page = reinterpret_cast<unsigned char*>(pages.data());
    int written = 0;
    require_cipher(::EVP_CipherUpdate(context.get(), page, &written, page, static_cast<int>(page_bytes)));
  }
}

}  // namespace tc
