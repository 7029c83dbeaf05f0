#include "control_groups.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace perpend::internal {
namespace {

using Path = std::filesystem::path;

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// The process's group in the hierarchy of version 2, or in the processor's own of version 1.
Path group_of(const Path& process, bool unified) {
  std::ifstream lines(process / "cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    if (unified ? controllers.empty() : lists_cpu(controllers)) return group;
  }
  return "/";
}

// The folders of the process's groups, and of those above them that it can see.
std::vector<Path> group_folders(const Path& process) {
  std::vector<Path> folders;
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string unused;
    std::string root;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> root >> mount_point;
    std::istringstream(line.substr(dash)) >> unused >> type >> unused >> options;
    if (type != "cgroup2" && !lists_cpu(options)) continue;
    // A container mounts only its own part of the hierarchy, which starts at `root`.
    folders.emplace_back(mount_point);
    for (const Path& name : group_of(process, type == "cgroup2").lexically_relative(root)) {
      if (name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

}  // namespace

std::optional<int> processor_quota(const Path& process) {
  std::optional<int> least;
  for (const Path& folder : group_folders(process)) {
    double quota = 0;
    double period = 0;
    // A group without a quota has "max" or -1.
    std::ifstream(folder / "cpu.max") >> quota >> period;
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) {
      const int processors = static_cast<int>(std::min(std::ceil(quota / period), 1e6));
      least = std::min(processors, least.value_or(processors));
    }
  }
  return least;
}

}  // namespace perpend::internal
