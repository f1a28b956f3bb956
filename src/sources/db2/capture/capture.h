#pragma once

#include "connector/source.h"
#include "sources/db2/options.h"

namespace tc::db2 {

[[nodiscard]] SourceReport check_server(const Options& options, const std::optional<PipelineState>& stored,
                                        const std::stop_token& stop);
/// `options` must outlive it.
[[nodiscard]] std::unique_ptr<Capture> open_server(const Options& options, const PipelineState& state,
                                                   std::stop_token stop);
void list_server(const Options& options, LogSink& sink, const std::stop_token& stop);

}  // namespace tc::db2
