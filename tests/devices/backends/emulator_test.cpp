// What the emulator does beyond any device: poison, delays, injected failures, and collectives between processes.
#include "devices/host/emulator.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "devices/back_ends.hpp"
#include "tests/devices/backends/conformance.hpp"
#include "tests/devices/backends/rig.hpp"

namespace tensact::testing {
namespace {

using detail::EmulatorSettings;

std::unique_ptr<detail::Device> emulator(std::string_view settings = "", int index = 0) {
  return detail::open_emulator(index, EmulatorSettings::parse(settings));
}

const bool emulator_conforms = add_conformance_suite(
    "emulator", {[] { return 3; }, [](int index) { return emulator("seed=1,delay=100us", index); }});

/// Whether a download that waits for an upload got its value.
bool download_follows_upload(const std::string& settings) {
  const Rig rig(emulator(settings));
  float* data = rig.upload(Floats{0});
  float* staged = rig.pinned(Floats{7, 0});
  // The upload is held up by a kernel, until the download has had its chance.
  std::promise<void> gate;
  const auto hold = [&](const std::byte* /*arguments*/, detail::Geometry /*geometry*/, std::uint32_t /*block*/) {
    gate.get_future().wait();
  };
  const auto uploaded = rig->make_event();
  rig.start({command::Launch{.generated = std::make_shared<detail::GeneratedKernel>(detail::GeneratedKernel{"", hold})},
             command::Copy{data, staged, 4}, command::Record{uploaded}},
            Stream::upload);
  const Outcome download = rig.start({command::Wait{uploaded}, command::Copy{staged + 1, data, 4}}, Stream::download);
  if (EmulatorSettings::parse(settings).skip_waits[static_cast<std::size_t>(Stream::download)]) download.await();
  gate.set_value();
  download.await();
  rig->synchronize(Stream::upload);
  return staged[1] == 7;
}

std::vector<std::uint32_t> order_of_blocks(std::string_view settings) {
  std::vector<std::uint32_t> order;
  const auto note = [&](const std::byte* /*arguments*/, detail::Geometry /*geometry*/, std::uint32_t block) {
    order.push_back(block);
  };
  const auto kernel = std::make_shared<detail::GeneratedKernel>(detail::GeneratedKernel{"", note});
  Rig(emulator(settings)).run({command::Launch{.generated = kernel, .geometry = {60, 1}}});
  return order;
}

/// Each rank gives its term for all three sums, and gets its own.
float sum_as_rank(const Rig& rig, const std::shared_ptr<detail::Communicator>& group, float term) {
  float* sum = rig.allocate(1);
  rig.run({reduce_scatter(group, sum, rig.upload(Floats(3, term)), 1)}, Stream::collective);
  return rig.download(sum, 1)[0];
}

}  // namespace

BOOST_AUTO_TEST_SUITE(emulation)

BOOST_AUTO_TEST_CASE(settings_come_from_the_environment) {
  ::unsetenv("TENSACT_EMULATOR");
  BOOST_TEST(detail::count_devices("emulator") == 64);
  ::setenv("TENSACT_EMULATOR", "seed=3, delay=2ms,memory=64M,devices=4,", 1);
  BOOST_TEST(EmulatorSettings::from_environment().delay.count() == 2000);
  check_contains(detail::open_device("emulator", 3)->description(), {"emulator", "64 MiB"});
  check_error([] { detail::open_device("emulator", 4); }, {"no emulator:4", "emulator:3"});
  ::unsetenv("TENSACT_EMULATOR");
  check_error([] { detail::count_devices("tpu"); }, {"'tpu'", "gpu and emulator"});
}

BOOST_AUTO_TEST_CASE(bad_settings_are_named) {
  for (const std::string text :
       {"seed=-1", "seed=", "seed=1x", "delay=5", "delay=3601s", "memory=64MB", "devices=0",
        "memory=99999999999999999G", "skip_waits=all", "fail_submission=99999999999999999999"}) {
    const std::size_t equals = text.find('=');
    check_error([&] { EmulatorSettings::parse(text); },
                {"TENSACT_EMULATOR", text.substr(0, equals) + " takes", "'" + text.substr(equals + 1) + "'"});
  }
  check_error([] { EmulatorSettings::parse("seed=1,sede=2"); }, {"no setting 'sede'"});
  check_error([] { EmulatorSettings::parse("seed"); }, {"NAME=VALUE"});
}

BOOST_AUTO_TEST_CASE(what_must_not_be_read_is_poison) {
  const Rig rig(emulator());
  BOOST_TEST(std::isnan(rig.download(rig.allocate(1), 1)[0]));
  float* data = rig.upload(Floats{1, 2});
  rig.run({command::Discard{data, 4}});
  BOOST_TEST(std::isnan(rig.download(data, 2)[0]));
  BOOST_TEST(rig.download(data, 2)[1] == 2);

  const auto capture = rig->capture({command::Zero{data, 8}});
  rig->release(Memory::device, reinterpret_cast<std::byte*>(data));
  BOOST_TEST(std::isnan(data[1]));
  check_error<Error>([&] { rig.run({command::Replay{capture}}); }, {"not inside a live allocation"});
  rig->release(Memory::device, reinterpret_cast<std::byte*>(data));
  check_error<Error>([&] { rig.run({}); }, {"had released"});
}

BOOST_AUTO_TEST_CASE(limits_and_failures_strike_where_asked) {
  const Rig rig(emulator("memory=1K,fail_allocation=4,fail_submission=2"));
  std::byte* most = rig->allocate(Memory::device, 1000);
  check_error<ResourceExhausted>([&] { rig->allocate(Memory::device, 25); }, {"25 bytes", "24 of 1024"});
  rig->release(Memory::device, most);
  rig->allocate(Memory::device, 1024);
  check_error<ResourceExhausted>([&] { rig->allocate(Memory::pinned, 1); }, {"fail_allocation"});
  rig->allocate(Memory::pinned, 2000);

  rig.run({});
  const auto event = rig->make_event();
  check_error<Error>([&] { rig.run({command::Record{event}}, Stream::upload); }, {"submission 2 failed"});
  rig.run({command::Wait{event}});
}

BOOST_AUTO_TEST_CASE(a_skipped_wait_shows) {
  BOOST_TEST(download_follows_upload("seed=1,delay=1ms,skip_waits=compute"));
  BOOST_TEST(!download_follows_upload("skip_waits=download"));
}

BOOST_AUTO_TEST_CASE(a_seed_picks_the_order_of_blocks) {
  const std::vector<std::uint32_t> plain = order_of_blocks("");
  BOOST_TEST((plain.size() == 60 && plain.back() == 59 && std::ranges::is_sorted(plain)));
  for (const char* seed : {"seed=1", "seed=2", "seed=3"}) {
    BOOST_TEST(std::ranges::is_permutation(order_of_blocks(seed), plain));
    BOOST_CHECK(order_of_blocks(seed) == order_of_blocks(seed) && order_of_blocks(seed) != plain);
  }
}

BOOST_AUTO_TEST_CASE(ranks_that_disagree_all_fail) {
  for (const bool by_kind : {false, true}) {
    const std::array rigs{Rig(emulator()), Rig(emulator("", 1))};
    const detail::CommunicatorId id = rigs[0]->make_communicator_id();
    const std::array groups{rigs[0]->join(id, 0, 2), rigs[1]->join(id, 1, 2)};
    float* data = rigs[1].allocate(12);
    const std::array outcomes{
        rigs[0].start({all_gather(groups[0], rigs[0].allocate(4), rigs[0].allocate(2), 2)}, Stream::collective),
        rigs[1].start(
            {by_kind ? reduce_scatter(groups[1], data, data + 6, 2) : all_gather(groups[1], data, data + 6, 3)},
            Stream::collective)};
    for (const Outcome& outcome : outcomes) {
      check_error([&] { outcome.await(); }, {"rank 0 has all_gather of 2 float32",
                                             by_kind ? "rank 1 has reduce_scatter of 2" : "all_gather of 3"});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_never_joins_is_not_awaited_for_ever) {
  const Rig rig(emulator("join_timeout=10ms"));
  for (const int rank : {0, 1}) {
    check_error<Unavailable>([&] { sum_as_rank(rig, rig->join(rig->make_communicator_id(), rank, 3), 1); },
                             {"in time"});
  }
}

BOOST_AUTO_TEST_CASE(the_jobs_join_timeout_applies) {
  detail::prepare_collectives("emulator", {.join_timeout = std::chrono::milliseconds(10)});
  const Rig rig(emulator());
  const auto group = rig->join(rig->make_communicator_id(), 0, 3);
  detail::set_collective_settings({});
  check_error<Unavailable>([&] { sum_as_rank(rig, group, 1); }, {"in time"});
}

BOOST_AUTO_TEST_CASE(two_ranks_on_one_device_are_refused) {
  const std::array rigs{Rig(emulator("", 5)), Rig(emulator("", 5))};
  const detail::CommunicatorId id = rigs[0]->make_communicator_id();
  const std::array groups{rigs[0]->join(id, 0, 3), rigs[1]->join(id, 1, 3)};
  check_error([&] { sum_as_rank(rigs[0], groups[0], 1); }, {"two ranks", "on device 5"});
}

BOOST_AUTO_TEST_CASE(processes_sum_in_rank_order_until_one_is_killed) {
  // In float32, only (1e8 - 1e8) + 1 gives 1.
  constexpr std::array terms{1e8F, -1e8F, 1.0F};
  for (const int victim : {0, 1, 2}) {
    const detail::CommunicatorId id = emulator()->make_communicator_id();
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(60);
      std::signal(SIGALRM, SIG_DFL);
      try {
        const Rig rig(emulator("", victim));
        const auto group = rig->join(id, victim, 3);
        if (sum_as_rank(rig, group, terms[victim]) == 1) ::raise(SIGSTOP);
      } catch (...) {
        ::_exit(2);
      }
      ::_exit(1);
    }
    const std::array ranks{(victim + 1) % 3, (victim + 2) % 3};
    const std::array rigs{Rig(emulator("", ranks[0])), Rig(emulator("", ranks[1]))};
    const std::array groups{rigs[0]->join(id, ranks[0], 3), rigs[1]->join(id, ranks[1], 3)};
    const std::array sums{rigs[0].allocate(1), rigs[1].allocate(1)};
    const auto start = [&](int i) {
      return rigs[i].start({reduce_scatter(groups[i], sums[i], rigs[i].upload(Floats(3, terms[ranks[i]])), 1)},
                           Stream::collective);
    };
    for (const Outcome& outcome : {start(0), start(1)}) outcome.await();
    for (const int i : {0, 1}) BOOST_TEST(rigs[i].download(sums[i], 1)[0] == 1);
    int status = 0;
    BOOST_REQUIRE(::waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));

    const std::array outcomes{start(0), start(1)};
    ::kill(child, SIGKILL);
    ::waitpid(child, &status, 0);
    for (const Outcome& outcome : outcomes) check_error<Unavailable>([&] { outcome.await(); }, {"has died"});
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tensact::testing
