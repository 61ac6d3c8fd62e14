#include "subprocess.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <sstream>
#include <tensact/ops/error.hpp>

#include "cli/bench/scratch.hpp"

namespace tensact::bench {
namespace {

constexpr int could_not_start = 127;

std::atomic<pid_t> running_child = 0;
std::atomic<bool> was_interrupted = false;

void pass_on(int signal) {
  was_interrupted = true;
  if (const pid_t child = running_child; child > 0) ::kill(child, signal);
}

/// Runs between fork and exec, so it must not allocate.
[[noreturn]] void start(char* const* argv, const char* output, const char* errors) {
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  ::dup2(::open(output, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
  ::dup2(::open(errors, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
  ::execv(argv[0], argv);
  ::_exit(could_not_start);
}

int wait_for(pid_t child) {
  running_child = child;
  const std::array handlers{std::signal(SIGINT, pass_on), std::signal(SIGTERM, pass_on)};
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  running_child = 0;
  std::signal(SIGINT, handlers[0]);
  std::signal(SIGTERM, handlers[1]);
  if (was_interrupted) throw Cancelled("interrupted");
  return status;
}

std::string last_line_of(const std::filesystem::path& path) {
  std::ifstream lines(path);
  std::string last;
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

[[noreturn]] void report_failure(const std::string& program, int status, const std::string& complaint) {
  if (WIFSIGNALED(status)) throw Error(fmt::format("{} died of signal {}", program, WTERMSIG(status)));
  const int code = WEXITSTATUS(status);
  if (code == could_not_start && complaint.empty()) throw InvalidArgument("can't run " + program);
  const std::string message =
      fmt::format("{} exited with status {}{}{}", program, code, complaint.empty() ? "" : ": ", complaint);
  if (code == 2) throw InvalidArgument(message);
  throw Error(message);
}

}  // namespace

std::string output_of(const std::filesystem::path& program, std::vector<std::string> arguments) {
  const Scratch scratch;
  const std::filesystem::path output = scratch.path() / "stdout";
  const std::filesystem::path errors = scratch.path() / "stderr";
  arguments.insert(arguments.begin(), program);
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    argv[i] = arguments[i].data();
  }

  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "can't start " + program.string());
  if (child == 0) start(argv.data(), output.c_str(), errors.c_str());
  if (const int status = wait_for(child); status != 0) report_failure(program.filename(), status, last_line_of(errors));

  std::ostringstream content;
  content << std::ifstream(output).rdbuf();
  return content.str();
}

}  // namespace tensact::bench
