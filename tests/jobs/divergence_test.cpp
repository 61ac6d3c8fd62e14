// Clusters of real processes whose training diverges.
#include <fmt/core.h>

#include <tensact/formats/checkpoint.hpp>

#include "tests/jobs/harness.hpp"

namespace tensact::testing {

BOOST_FIXTURE_TEST_SUITE(divergence, Sandbox)

BOOST_AUTO_TEST_CASE(every_kind_of_cluster_stops_with_its_checkpoint_as_it_was) {
  int number = 0;
  for (const char* cluster :
       {"--ps 2 --mode async", "--ps 0", "--backup-workers 1", "--bfloat16-gradients", "--device emulator --ps 0"}) {
    BOOST_TEST_INFO_SCOPE(cluster);
    const std::string run = fmt::format("run{}", ++number);
    const std::string job = fmt::format("{} --optimizer sgd --workers 2 {}", flags(run), cluster);
    JobProcess(*this, job + " --steps 3").expect(0);
    const std::string good = weights(run);
    JobProcess diverging(*this, job + " --steps 50 --learning-rate 1e30");
    check_contains(diverging.expect(1).errors(), {"training diverged at step", "in batch", "the gradient of '"});
    BOOST_CHECK_EQUAL(list_checkpoints(path(run)).size(), 1);
    BOOST_CHECK(weights(run) == good);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tensact::testing
