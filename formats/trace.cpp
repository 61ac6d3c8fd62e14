#include "formats/trace.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <nlohmann/json.hpp>

#include "formats/files.hpp"
#include "formats/output_kinds.hpp"

namespace tensact::detail {
namespace {

constexpr std::uint64_t max_trace_bytes = std::uint64_t{1} << 30;

std::string in_quotes(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Written out, since a double has too few digits for the nanoseconds since 1970.
std::string microseconds(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

std::string lines_for(std::string_view task, std::span<const TraceEvent> events) {
  static std::atomic<std::uint64_t> waits = 0;
  // By name, so that a task's replacement continues its row.
  const std::size_t process = std::hash<std::string_view>()(task) % 1'000'000'007;
  std::string text = fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}},)"
                                 "\n",
                                 process, in_quotes(task));
  for (const TraceEvent& event : events) {
    const auto line = [&](char phase, std::int64_t ns, const std::string& more) {
      text += fmt::format(R"({{"ph":"{}","name":{},"pid":{},"tid":{},"ts":{},{},"args":{{"at":{}}}}},)"
                          "\n",
                          phase, in_quotes(event.name), process, event.thread, microseconds(ns), more,
                          in_quotes(event.detail));
    };
    if (event.thread != 0) {
      line('X', event.begin_ns, R"("dur":)" + microseconds(std::max<std::int64_t>(event.end_ns - event.begin_ns, 0)));
      continue;
    }
    const std::string id = fmt::format(R"("cat":"wait","id2":{{"local":"{:#x}"}})", ++waits);
    line('b', event.begin_ns, id);
    line('e', event.end_ns, id);
  }
  return text;
}

void append(const std::filesystem::path& path, const std::function<std::string(std::uint64_t size)>& text) noexcept {
  try {
    File file(path, O_WRONLY | O_APPEND);
    file.write(text(file.size()));
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

std::int64_t trace_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

TraceFile::TraceFile(const std::filesystem::path& path) : path_(std::filesystem::absolute(path)) {
  require_replaceable(path, trace_output);
  File(path, O_WRONLY | O_CREAT | O_TRUNC).write("[\n");
}

TraceFile::~TraceFile() {
  // JSON allows no comma after the last event, so there is one more.
  append(path_, [](std::uint64_t /*size*/) {
    return R"({"ph":"M","name":"trace_end","pid":0,"args":{}}])"
           "\n";
  });
}

void append_trace(const std::filesystem::path& path, std::string_view task,
                  std::span<const TraceEvent> events) noexcept {
  append(path, [&](std::uint64_t size) { return size < max_trace_bytes ? lines_for(task, events) : ""; });
}

}  // namespace tensact::detail
