#include "sources/db2/capture/resume.h"

#include "connector/resume_json.h"

namespace tc::db2 {
namespace {

/// Also covers the tables' lineages.
constexpr std::string_view kResumeFormat = "db2/1";

}  // namespace

Resume Resume::parse(const std::string& text, const std::string& identity) {
  const nlohmann::json json = resume_json(text, kResumeFormat);
  if (json.value("database", "") != identity)
    throw OtherSource("The source is another database than the one that the pipeline was started from.");
  const auto& reuse = json.at("reuse");
  return {.identity = identity,
          .from = {.lfs = json.at("lfs"), .lsn = json.at("lsn")},
          .reuse = {.first = {.lfs = reuse.at(0), .lsn = reuse.at(1)}, .time = reuse.at(2)}};
}

std::string Resume::text() const {
  return nlohmann::json{{"format", kResumeFormat},
                        {"database", identity},
                        {"lfs", from.lfs},
                        {"lsn", from.lsn},
                        {"reuse", {reuse.first.lfs, reuse.first.lsn, reuse.time}}}
      .dump();
}

}  // namespace tc::db2
