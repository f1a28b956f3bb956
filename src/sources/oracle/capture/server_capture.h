// The source with a server, which tells where the logs are and gives the copies.
#pragma once

#include "connector/source.h"
#include "sources/oracle/dictionary/dictionary.h"
#include "sources/oracle/options.h"

namespace tc::oracle {

[[nodiscard]] SourceReport check_server(const Options& options, const std::optional<PipelineState>& stored,
                                        const std::stop_token& stop);
/// `options` must outlive it.
[[nodiscard]] std::unique_ptr<Capture> open_server(const Options& options, const PipelineState& state,
                                                   std::stop_token stop);
void list_server(const Options& options, LogSink& sink, const std::stop_token& stop);

/// As of now.
[[nodiscard]] Dictionary current_dictionary(const Options& options);

}  // namespace tc::oracle
