// Counting words in bounded memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/word_reader.hpp"

namespace tensact::detail {

/// When it is full, it forgets at least half of its words, the rarest. So a count may be too low, but never too high.
class WordCounts {
 public:
  using Entry = std::pair<std::string, std::int64_t>;

  explicit WordCounts(std::size_t capacity) : capacity_(capacity) {}

  void add(std::string_view word) {
    if (const auto found = counts_.find(word); found != counts_.end()) {
      ++found->second;
      return;
    }
    if (counts_.size() == capacity_) forget_rarest();
    counts_.emplace(word, 1);
  }

  /// By falling count, and then by their bytes.
  std::vector<Entry> at_least(std::int64_t count) const {
    std::vector<Entry> entries;
    for (const auto& entry : counts_) {
      if (entry.second >= count) entries.emplace_back(entry);
    }
    std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
      return a.second != b.second ? a.second > b.second : a.first < b.first;
    });
    return entries;
  }

 private:
  void forget_rarest() {
    std::vector<std::int64_t> all;
    all.reserve(counts_.size());
    for (const auto& [word, count] : counts_) all.push_back(count);
    const auto median = all.begin() + (std::ssize(all) - 1) / 2;
    std::ranges::nth_element(all, median);
    std::erase_if(counts_, [&](const auto& entry) { return entry.second <= *median; });
  }

  std::size_t capacity_;
  std::unordered_map<std::string, std::int64_t, WordHash, std::equal_to<>> counts_;
};

}  // namespace tensact::detail
