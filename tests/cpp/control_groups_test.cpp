#include "control_groups.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace perpend::internal {
namespace {

// Lays out what a container shows in /proc and /sys.
class ControlGroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(top_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((top_ / name).parent_path());
    std::ofstream(top_ / name, std::ios::app) << text << '\n';
  }

  void mount(const std::string& root, const std::string& folder, const std::string& kind) const {
    write("mountinfo",
          "3 2 0:2 " + root + " " + (top_ / folder).string() + " rw shared:9 - " + kind);
  }

  [[nodiscard]] std::optional<int> quota() const { return processor_quota(top_); }

 private:
  std::filesystem::path top_ = std::filesystem::path(testing::TempDir()) /
                               testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(ControlGroups, AreOptional) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(ControlGroups, OfVersion2GiveTheLeastQuotaAboveTheProcess) {
  mount("/", "unified", "cgroup2 cgroup2 rw");
  write("cgroup", "0::/pod/job/step");
  write("unified/pod/job/step/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("unified/pod/cpu.max", "250000 100000");
  write("unified/pod/job/cpu.max", "800000 100000");
  write("unified/other/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(ControlGroups, OfVersion1AreFoundInsideAContainer) {
  mount("/docker/a", "sets", "cgroup cgroup rw,cpuset");
  mount("/docker/a", "time", "cgroup cgroup rw,cpu,cpuacct");
  write("cgroup", "5:cpuset:/docker/a/other\n4:cpu,cpuacct:/docker/a/job\n0::/");
  for (const std::string folder : {"time/", "time/job/", "time/other/"}) {
    write(folder + "cpu.cfs_period_us", "100000");
  }
  write("time/cpu.cfs_quota_us", "-1");
  write("time/other/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("time/job/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace perpend::internal
