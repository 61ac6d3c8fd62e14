// What the build makes of a CUDA toolkit that does not work.
#include "tests/cli/invoke.hpp"

namespace tensact::testing {

BOOST_AUTO_TEST_CASE(an_nvcc_that_cannot_compile_leaves_the_plugin_out_and_fails_where_nothing_may_be_skipped) {
  const ScratchDirectory scratch;
  write_script(scratch / "bin/nvcc",
               R"([ "$1" != --version ] || exec echo 'Cuda compilation tools, release 12.9, V12.9.86'
echo 'mathcalls.h: exception specification is incompatible with that of previous function "cospi"' >&2; exit 2)");
  const std::string path = "PATH=" + scratch / "bin" + ":" + std::getenv("PATH");
  const std::string build = scratch / "build";
  const Answer configured =
      answer_of("env", {path, "meson", "setup", "-Dpython=disabled", build, directory_from("TENSACT_SOURCE_DIR")});
  BOOST_REQUIRE_MESSAGE(configured.status == 0, configured.out);
  check_contains(configured.out, {"No CUDA plugin: nvcc 12.9 does not compile", "cospi"});

  const auto test_with = [&](const char* setting) {
    return answer_of("env", {setting, "meson", "test", "-C", build, "--no-rebuild", "cuda_toolkit"});
  };
  const Answer lenient = test_with("TENSACT_NO_SKIPS=");
  BOOST_TEST(lenient.status == 0);
  check_contains(lenient.out, {"SKIP"});
  BOOST_TEST(test_with("TENSACT_NO_SKIPS=1").status == 1);
}

}  // namespace tensact::testing
