// What a job keeps in its run directory, and how it copes with damage and a full disk.
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>

#include <cmath>
#include <csignal>
#include <tensact/formats/checkpoint.hpp>
#include <tensact/train/checkpoints.hpp>

#include "tests/jobs/harness.hpp"

namespace tensact::testing {
namespace {

namespace fs = std::filesystem;

/// Flips a bit in the middle of one of its shard files, and returns that file's name.
std::string damage(const fs::path& checkpoint) {
  const std::string name = inspect_checkpoint(checkpoint).files.back().name;
  std::string bytes = file_content(checkpoint / name);
  bytes[bytes.size() / 2] ^= 1;
  set_file_content(checkpoint / name, bytes);
  return name;
}

boost::test_tools::assertion_result can_mount(boost::unit_test::test_unit_id /*unit*/) {
  boost::test_tools::assertion_result result =
      ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  result.message() << "a small disk needs a mount namespace, and so root";
  return result;
}

class SmallDisk {
 public:
  explicit SmallDisk(std::string path) : path_(std::move(path)) {
    fs::create_directory(path_);
    BOOST_REQUIRE(::mount("tmpfs", path_.c_str(), "tmpfs", 0, "size=12m") == 0);
  }
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;
  ~SmallDisk() { ::umount2(path_.c_str(), MNT_DETACH); }

  void resize(const char* size) const {
    BOOST_REQUIRE(::mount("tmpfs", path_.c_str(), "tmpfs", MS_REMOUNT, size) == 0);
  }

 private:
  std::string path_;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(checkpoints, Sandbox)

BOOST_AUTO_TEST_CASE(a_finished_run_resumes_to_the_same_result_or_a_later_step) {
  JobProcess first(*this, flags() + "--steps 10");
  first.expect(0);
  JobProcess again(*this, flags() + "--steps 10 --workers 2");
  again.expect(0);
  for (const char* key : {"steps", "examples", "loss", "test_accuracy"}) {
    BOOST_CHECK_EQUAL(again.result(key), first.result(key));
  }
  JobProcess(*this, flags() + "--steps 70 --workers 2 --ps 2").expect(0);
  BOOST_CHECK(weights() == reference_weights("--steps 70"));
}

BOOST_AUTO_TEST_CASE(a_damaged_checkpoint_is_reported_by_file_and_the_one_before_is_used) {
  for (const char* steps : {"10", "20"}) JobProcess(*this, flags() + "--workers 1 --ps 2 --steps " + steps).expect(0);
  const std::string file = damage(list_checkpoints(path("run")).back());
  JobProcess job(*this, flags() + "--workers 1 --steps 30");
  check_contains(job.expect(0).errors(), {"step-000000020/" + file, "restored step 10"});
  BOOST_CHECK(fs::exists(path("run/checkpoints/step-000000020.damaged")));
  BOOST_CHECK(weights() == reference_weights("--steps 30"));
}

BOOST_AUTO_TEST_CASE(a_job_does_not_start_over_when_every_checkpoint_is_damaged) {
  JobProcess(*this, flags() + "--steps 10").expect(0);
  const std::string file = damage(list_checkpoints(path("run")).back());
  JobProcess job(*this, flags() + "--steps 30");
  check_contains(job.expect(1).errors(), {file, "every checkpoint is damaged"});
  BOOST_CHECK_EQUAL(list_checkpoints(path("run")).size(), 1);
}

BOOST_AUTO_TEST_CASE(a_full_disk_costs_no_earlier_checkpoint, *boost::unit_test::precondition(can_mount)) {
  const SmallDisk disk(path("run"));
  disk.resize("size=3m");  // A checkpoint has 1.7 MB.
  JobProcess job(*this, flags() + "--workers 1 --ps 2 --steps 1000000 --checkpoint-every 10 --straggle random:1=5ms");
  job.await_message("No space left");
  check_contains(job.errors(), {"was not saved", path("run/checkpoints/step-")});
  await_commits(20);
  BOOST_CHECK_EQUAL(inspect_checkpoint(path("run")).progress.value().step, 10);

  disk.resize("size=12m");
  await("the next save", [this] { return list_checkpoints(path("run")).size() > 1; });
  job.signal(SIGINT);
  const auto steps = static_cast<int>(job.expect(130).result("steps"));
  BOOST_CHECK(weights() == reference_weights(fmt::format("--steps {}", steps)));
}

BOOST_AUTO_TEST_CASE(a_disk_that_just_fits_the_checkpoints_takes_new_ones, *boost::unit_test::precondition(can_mount)) {
  const SmallDisk disk(path("run"));
  // A checkpoint has 1.7 MB, so these fit the three that are kept, and two of them.
  for (const auto& [size, count] : {std::pair{"size=6m", 3U}, {"size=4m", 2U}}) {
    fs::remove_all(path("run/checkpoints"));
    disk.resize(size);
    for (const char* steps : {"1", "2", "3", "4"}) JobProcess(*this, flags() + "--steps " + steps).expect(0);
    JobProcess(*this, flags() + "--steps 5 --workers 1 --ps 2").expect(0);
    BOOST_TEST(list_checkpoints(path("run")).size() == count);
    BOOST_CHECK(weights() == reference_weights("--steps 5"));
  }
}

BOOST_AUTO_TEST_CASE(weights_that_have_lost_their_manifest_are_kept_and_unfinished_ones_are_not) {
  for (const char* steps : {"1", "2", "3"}) JobProcess(*this, flags() + "--steps " + steps).expect(0);
  const std::vector<fs::path> saved = list_checkpoints(path("run"));
  const std::string shards = inspect_checkpoint(saved[2]).files.at(0).name;
  for (const fs::path& checkpoint : saved) fs::rename(checkpoint / "manifest.json", checkpoint / "moved");
  check_refused(*this, flags() + "--steps 1", 2, {"step-000000003/manifest.json", "missing"});

  fs::rename(saved[0] / "moved", saved[0] / "manifest.json");
  fs::remove(saved[1] / "moved");
  set_file_content(saved[1].string() + ".unfinished", "");
  JobProcess job(*this, flags() + "--steps 4");
  check_contains(job.expect(0).errors(), {"step-000000003/manifest.json", "restored step 1"});
  BOOST_TEST(fs::exists(saved[2].string() + ".damaged/" + shards));
  BOOST_TEST(std::distance(fs::directory_iterator(path("run/checkpoints")), {}) == 3);
  BOOST_CHECK(weights() == reference_weights("--steps 4"));
}

BOOST_AUTO_TEST_CASE(the_best_checkpoint_outlives_newer_ones) {
  // Accuracy rises, so the lowest is the first.
  for (const char* steps : {"1", "40", "41", "42"}) {
    JobProcess(*this, flags() + "--keep-last 2 --keep-best min:test_accuracy --steps " + steps).expect(0);
  }
  std::vector<std::int64_t> steps;
  for (const fs::path& kept : list_checkpoints(path("run"))) {
    steps.push_back(inspect_checkpoint(kept).progress.value().step);
  }
  BOOST_CHECK((steps == std::vector<std::int64_t>{1, 41, 42}));
  JobProcess last(*this, flags() + "--steps 42");
  BOOST_CHECK_EQUAL(last.expect(0).result("test_accuracy"),
                    inspect_checkpoint(path("run")).metrics.at("test_accuracy"));
}

BOOST_AUTO_TEST_CASE(the_standard_policy_follows_its_schedule) {
  const StandardCheckpoints by_steps({.every_steps = 5, .every_seconds = 0, .keep_last = 1, .keep_best = "loss"});
  BOOST_CHECK(by_steps.is_due(10, 0) && !by_steps.is_due(11, 1e9));
  const StandardCheckpoints by_time({.every_seconds = 2});
  BOOST_CHECK(by_time.is_due(7, 2.5) && !by_time.is_due(10, 1.5));
  const std::vector<SavedCheckpoint> all{
      {"", 1, {{"loss", NAN}}}, {"", 2, {{"loss", 0.1}}}, {"", 3, {}}, {"", 4, {{"loss", 0.2}}}};
  for (std::size_t i = 0; i < all.size(); ++i) BOOST_CHECK_EQUAL(by_steps.keeps(all, i), i == 1 || i == 3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tensact::testing
