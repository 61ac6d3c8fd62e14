// Parsing a command line of subcommands. CLI11 is slow to compile, so only a program's main file includes this.
#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>
#include <tensact/ops/error.hpp>
#include <vector>

#include "text.hpp"

namespace tensact::console {

/// Runs the callback of the subcommand that `argv[1]` names, or prints the help or the version. Bad usage is an
/// `InvalidArgument`, in which `noun` is the word for a subcommand.
inline void run_subcommand(CLI::App& app, const std::string& noun, int argc, char** argv) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands([](const CLI::App* /*any*/) { return true; })) {
    names.push_back(command->get_name());
  }
  const std::string choices = "; the " + noun + "s are " + joined(names);
  if (argc < 2) throw InvalidArgument("name a " + noun + choices);
  const std::string first = argv[1];
  const bool is_known = std::ranges::find(names, first) != names.end();
  if (!is_known && !first.starts_with('-')) throw InvalidArgument("unknown " + noun + " \"" + first + '"' + choices);

  try {
    app.require_subcommand(0, 1)->parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw InvalidArgument(std::string(error.what()) + "; see `" + app.get_name() + (is_known ? " " + first : "") +
                          " --help`");
  }
  if (app.get_subcommands().empty()) throw InvalidArgument("name a " + noun + choices);
}

}  // namespace tensact::console
