// The limit that a container puts on processor time.
#pragma once

#include <filesystem>
#include <optional>

namespace perpend::internal {

// The least quota, in whole processors, of the process's control groups and all groups above them.
// `process` is its folder in /proc.
std::optional<int> processor_quota(const std::filesystem::path& process = "/proc/self");

}  // namespace perpend::internal
