#pragma once

// Each command returns its exit status, or throws.

#include <string>
#include <vector>

#include "cli/config.h"

namespace tc {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int check_command(const Config& config, bool fix);
int run_command(const Config& config, bool once, bool shows_progress);
int status_command(const Config& config, bool json);
int mcp_command(const Config& config);
/// All tables if none is named.
int resync_command(const Config& config, const std::vector<std::string>& tables, bool shows_progress);
/// All tables if none is named.
int verify_command(const Config& config, const std::vector<std::string>& tables, bool json, bool repair);
/// These two need no target.
int changes_command(const Config& config);
int dictionary_command(const Config& config);
int maintain_command(const Config& config);
int drop_command(const Config& config, bool force);

}  // namespace tc
