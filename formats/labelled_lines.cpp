#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <tensact/formats/text.hpp>

#include "formats/vector_text.hpp"
#include "formats/word_index.hpp"
#include "formats/word_reader.hpp"
#include "ops/failure.hpp"

namespace tensact {
namespace {

using detail::fail;
using detail::WordReader;

constexpr std::string_view fasttext_prefix = "__label__";
constexpr std::string_view blanks = " \t";

std::string_view trimmed(std::string_view text, std::string_view margin) {
  text.remove_prefix(std::min(text.find_first_not_of(margin), text.size()));
  return text.substr(0, text.find_last_not_of(margin) + 1);
}

/// How the lines of a file start, which its first line decides.
class LabelFormat {
 public:
  explicit LabelFormat(std::string_view first_line) {
    const std::string_view line = trimmed(first_line, blanks);
    prefixed_ = line.starts_with(fasttext_prefix);
    const std::size_t end = line.find_first_of(prefixed_ ? blanks : ",; ");
    if (!prefixed_ && (end == std::string_view::npos || line.find('\t') != std::string_view::npos)) {
      separators_ = "\t";
    } else if (!prefixed_ && line[end] != ' ') {
      separators_ = line[end] == ',' ? "," : ";";
    }
  }

  /// Removes the label from `line`. It throws without naming the place.
  std::string_view take_label(std::string_view& line) const {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const std::size_t end = line.find_first_of(separators_);
    if (end == std::string_view::npos) fail("expected a label, {} and a text", separator_name());
    std::string_view label = trimmed(line.substr(0, end), " \"");
    line.remove_prefix(end);
    if (prefixed_) {
      if (!label.starts_with(fasttext_prefix)) fail("expected {} and a label, as on the first line", fasttext_prefix);
      if (trimmed(line, blanks).starts_with(fasttext_prefix)) fail("it has several labels; a line can have only one");
      label.remove_prefix(fasttext_prefix.size());
    }
    if (label.empty()) fail("the label is empty");
    if (label.size() > WordReader::max_word_bytes) {
      fail("a label has at most {} bytes; is it first on the line?", WordReader::max_word_bytes);
    }
    if (!detail::is_valid_utf8(label)) fail("the label is not UTF-8 text; convert the file, as with iconv");
    if (std::ranges::any_of(label, [](unsigned char c) { return c < ' '; })) fail("the label has a control character");
    return label;
  }

 private:
  std::string_view separator_name() const {
    if (separators_ == blanks) return "a space";
    if (separators_ == "\t") return "a tab";
    return separators_ == "," ? "a comma" : "a semicolon";
  }

  bool prefixed_ = false;
  std::string_view separators_ = blanks;
};

class LineParser {
 public:
  LineParser(const std::filesystem::path& path, std::optional<Vocabulary> vocabulary)
      : name_(path), reader_(path), given_(std::move(vocabulary)) {}

  LabelledLines read() && {
    lines_.starts.push_back(0);
    for (WordReader::Token last{}; last != WordReader::Token::end;) {
      const bool labelled = read_label();
      while ((last = reader_.next()) == WordReader::Token::word) {
        if (!labelled) fail("{}:{}: expected a label at the start of the line", name_, reader_.line());
        add_word();
      }
      if (labelled) lines_.starts.push_back(std::ssize(lines_.rows));
    }
    check();
    number_classes();
    lines_.vocabulary = given_ ? *given_ : Vocabulary(words_);
    describe();
    return std::move(lines_);
  }

 private:
  struct Class {
    std::int64_t first_line = 0;
    std::vector<std::size_t> examples;
  };

  /// False for a header, and for a blank line, which may hold the separators of a spreadsheet's empty row.
  bool read_label() {
    const std::string_view start = reader_.peek();
    if (trimmed(start, " \t,;").empty()) return false;
    const bool is_first = !format_;
    if (is_first) format_.emplace(start);
    std::string_view rest = start;
    try {
      const std::string label(format_->take_label(rest));
      if (is_first && (label == "label" || label == "Label" || label == "LABEL")) {
        reader_.skip(start.size());
        return false;
      }
      classes_.try_emplace(label, Class{reader_.line()}).first->second.examples.push_back(lines_.starts.size() - 1);
    } catch (const InvalidArgument& error) {
      fail("{}:{}: {}", name_, reader_.line(), error.what());
    }
    reader_.skip(start.size() - rest.size());
    return true;
  }

  void add_word() {
    const std::optional<std::int64_t> row = reader_.word().empty() ? std::nullopt : row_of_word();
    if (row) lines_.rows.push_back(*row);
    if (!row) ++lines_.unknown_words;
  }

  std::optional<std::int64_t> row_of_word() {
    const std::string_view word = reader_.word();
    if (given_) return given_->find(given_->contains(reader_.written()) ? reader_.written() : word);
    if (rows_.add(word)) words_.emplace_back(word);
    return rows_.find(word);
  }

  void check() const {
    constexpr std::size_t telling_lines = 10;
    const std::size_t count = lines_.starts.size() - 1;
    if (count == 0) fail("{}: there are no lines in this file", name_);
    if (classes_.size() == 1) fail("{}: every line has the same label; a classifier needs at least two", name_);
    if (count >= telling_lines && classes_.size() > count / 2) {
      fail("{}: its {} lines have {} different labels; does each line start with its label?", name_, count,
           classes_.size());
    }
    if (lines_.rows.empty() && lines_.unknown_words == 0) fail("{}: there are no words after the labels", name_);
    if (lines_.rows.empty()) fail("{}: all of its {} words are unknown", name_, lines_.unknown_words);
  }

  void number_classes() {
    lines_.labels.resize(lines_.starts.size() - 1);
    for (const auto& [label, members] : classes_) {
      for (const std::size_t example : members.examples) lines_.labels[example] = std::ssize(lines_.classes);
      lines_.classes.push_back(label);
    }
  }

  void describe() {
    lines_.summary = reader_.warnings();
    std::vector<std::int64_t> lone;
    for (const auto& [label, members] : classes_) {
      if (members.examples.size() == 1) lone.push_back(members.first_line);
    }
    if (!lone.empty()) {
      lines_.summary += fmt::format("{}:{}: warning: no other line has this label; is it a header, or has it none? ",
                                    name_, std::ranges::min(lone));
      lines_.summary += fmt::format("({} in all)\n", lone.size());
    }
    lines_.summary +=
        fmt::format("{}: {} lines, {} classes and {} words, of which {} are unknown\n", name_, lines_.labels.size(),
                    lines_.classes.size(), std::ssize(lines_.rows) + lines_.unknown_words, lines_.unknown_words);
    constexpr std::size_t most_listed = 20;
    const auto listed = std::span(lines_.classes).first(std::min(lines_.classes.size(), most_listed));
    lines_.summary += fmt::format("the classes, from 0 on: {}{}\n", fmt::join(listed, ", "),
                                  listed.size() < lines_.classes.size() ? ", ..." : "");
    std::uint64_t hash = reader_.hash();
    for (const std::vector<std::int64_t>* numbers : {&lines_.labels, &lines_.rows, &lines_.starts}) {
      hash = XXH3_64bits_withSeed(numbers->data(), numbers->size() * sizeof(std::int64_t), hash);
    }
    lines_.fingerprint = fmt::format("lines {:016x}", hash);
  }

  std::string name_;
  WordReader reader_;
  std::optional<Vocabulary> given_;
  std::optional<LabelFormat> format_;
  std::map<std::string, Class> classes_;
  /// Without a given vocabulary.
  detail::WordIndex rows_;
  std::vector<std::string> words_;
  LabelledLines lines_;
};

}  // namespace

LabelledLines read_labelled_lines(const std::filesystem::path& path, const std::optional<Vocabulary>& vocabulary) {
  return LineParser(path, vocabulary).read();
}

}  // namespace tensact
