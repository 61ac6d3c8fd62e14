// Numbers from PyTorch, which the scripts in this folder write.
#pragma once

#include <iterator>
#include <map>
#include <vector>

#include "tests/support/checks.hpp"

namespace tensact::testing {

/// The numbers of each case in a file of this folder.
inline std::map<std::string, std::vector<double>> read_reference(const std::string& file_name) {
  std::ifstream file(directory_from("TENSACT_SOURCE_DIR") / "tests/train" / file_name);
  std::map<std::string, std::vector<double>> cases;
  for (std::string name, line; file >> name && std::getline(file, line);) {
    std::istringstream numbers(line);
    cases[name].assign(std::istream_iterator<double>(numbers), {});
  }
  return cases;
}

}  // namespace tensact::testing
