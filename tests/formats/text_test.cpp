#include <map>
#include <random>
#include <tensact/formats/text.hpp>

#include "formats/word_counts.hpp"
#include "tests/formats/samples.hpp"

namespace tensact::testing {
namespace {

using Strings = std::vector<std::string>;
using Numbers = std::vector<std::int64_t>;

struct TextFiles : ScratchDirectory {
  std::string file(std::string_view content) const {
    set_file_content(*this / "text", content);
    return *this / "text";
  }

  /// With "?" for a word that has no row.
  static Strings words_of(const Corpus& corpus) {
    Strings words;
    for (const std::int32_t row : corpus.rows(0, corpus.size())) {
      words.push_back(row < 0 ? "?" : corpus.words().at(row));
    }
    return words;
  }
  Strings words_in(std::string_view content) const { return words_of(Corpus(file(content))); }
};

BOOST_FIXTURE_TEST_SUITE(text_files, TextFiles)

BOOST_AUTO_TEST_CASE(words_are_lower_case_runs_of_letters_and_digits_in_any_script) {
  BOOST_TEST(words_in("It's 1990, New_York!") == (Strings{"it", "s", "1990", "new_york"}));
  BOOST_TEST(words_in("CAFÉ cafe\u0301\u00a0«Привет»—हिन्दी 東京。😀\ufe0f") ==
             (Strings{"café", "café", "привет", "हिन्दी", "東京"}));
  BOOST_TEST(words_in("hy\u00adphen a\u200bb") == (Strings{"hyphen", "a", "b"}));
}

BOOST_AUTO_TEST_CASE(rows_go_by_falling_count_and_rare_words_have_none) {
  const std::string path = file("b c a c b d c a");
  const Corpus corpus(path, {.min_count = 2});
  BOOST_TEST(corpus.words() == (Strings{"c", "a", "b"}));
  BOOST_TEST(corpus.counts() == (Numbers{3, 2, 2}));
  BOOST_TEST(corpus.rows(4, 3) == (std::vector{2, -1, 0}));
  check_contains(corpus.summary(), {"8 words, of which 1 are outside the vocabulary of 3"});
  check_error<OutOfRange>([&] { corpus.rows(6, 3); }, {"don't fit in 8"});
  BOOST_TEST(words_of(Corpus(path, {.max_words = 1})) == (Strings{"?", "c", "?", "c", "?", "?", "c", "?"}));
}

BOOST_AUTO_TEST_CASE(how_a_text_is_stored_changes_neither_its_words_nor_its_fingerprint) {
  const std::string expected = Corpus(file("one two\nthree\n")).fingerprint();
  for (const std::string& content : {std::string("\xEF\xBB\xBFone two\r\nthree"), gzipped("one\ttwo\rthree\r"),
                                     gzipped("one tw") + gzipped("o three")}) {
    BOOST_TEST(Corpus(file(content)).fingerprint() == expected);
  }
  BOOST_TEST(Corpus(file("two one three")).fingerprint() != expected);
}

BOOST_AUTO_TEST_CASE(a_long_random_text_reads_back_across_buffers) {
  const Strings letters{"a", "z", "é", "ж", "語", "𐐨"};
  const Strings gaps{" ", "\r\n", ", ", "…", "😀"};
  std::mt19937 random(1);
  Strings words(120'000);
  std::string text;
  for (std::string& word : words) {
    for (auto size = 1 + random() % 4; size > 0; --size) word += letters[random() % letters.size()];
    text += word + gaps[random() % gaps.size()];
  }
  BOOST_CHECK(words_in(text) == words);
}

BOOST_AUTO_TEST_CASE(a_giant_word_gets_no_row) {
  const Corpus corpus(file("a\n" + std::string(1'000'000, 'x') + " " + std::string(256, 'y')));
  BOOST_TEST(words_of(corpus) == (Strings{"a", "?", std::string(256, 'y')}));
  check_contains(corpus.summary(), {"text:2: warning: a word of more than 256 bytes"});
}

BOOST_AUTO_TEST_CASE(a_few_stray_bytes_separate_words_and_more_are_refused) {
  const Corpus corpus(file(std::string(20'000, '\n') + "market\x92s"));
  BOOST_TEST(words_of(corpus) == (Strings{"market", "s"}));
  check_contains(corpus.summary(), {"text:20001: warning: a byte that is not UTF-8"});

  check_error([&] { words_in("tea\r\ncaf\xE9 au lait"); }, {"text:2: this is not UTF-8", "iconv"});
  check_error([&] { words_in("cut in \xE8\xAA"); }, {"not UTF-8"});
  check_error([&] { words_in(std::string("a\0b\0", 4)); }, {"not UTF-8"});
  check_error([&] { words_in("\xFF\xFEx"); }, {"UTF-16"});
  check_error([&] { words_in(std::string(1'000'000, '\0')); }, {"of its first 100"});
}

BOOST_AUTO_TEST_CASE(files_without_a_vocabulary_are_refused) {
  check_error([&] { words_in(""); }, {"text: there are no words"});
  check_error([&] { words_in("... \n"); }, {"no words"});
  check_error([&] { Corpus(file("a b"), {.min_count = 5}); }, {"of its 2 words", "at least 5"});
  check_error<DataLoss>([&] { words_in(gzipped("one two").substr(0, 15)); }, {"cut short"});
  check_error([&] { Corpus(*this / "gone"); }, {"gone", "No such file"});
}

BOOST_AUTO_TEST_CASE(a_file_that_changes_between_the_passes_is_refused) {
  const Corpus corpus(file("a b"));
  file("b a");
  check_error([&] { corpus.rows(0, 1); }, {"changed since it was opened"});
}

BOOST_AUTO_TEST_CASE(full_counts_forget_rare_words_and_keep_frequent_ones) {
  detail::WordCounts counts(16);
  for (int i = 0; i < 1000; ++i) {
    counts.add("often");
    counts.add("often");
    counts.add(std::to_string(i));
    BOOST_REQUIRE(counts.at_least(1).size() <= 16);
  }
  BOOST_CHECK(counts.at_least(2) == (std::vector<detail::WordCounts::Entry>{{"often", 2000}}));
}

BOOST_AUTO_TEST_CASE(the_first_line_shows_what_ends_a_label) {
  for (const char* content :
       {"pos\tGood, good film\nneg\t\nneg\tbad film\n", "\xEF\xBB\xBFpos good good film\r\n\r\nneg !\r\nneg  bad\tfilm",
        "__label__pos good good film\n__label__neg \n__label__neg\tbad film\n\n",
        "\"pos\",\"good, good film\"\nneg,\n,\nneg,bad film\n", "pos; good good film\rneg;\r neg ;bad film\r"}) {
    BOOST_TEST_INFO_SCOPE(content);
    const LabelledLines lines = read_labelled_lines(file(content));
    BOOST_TEST(lines.classes == (Strings{"neg", "pos"}));
    BOOST_TEST(lines.labels == (Numbers{1, 0, 0}));
    BOOST_TEST(lines.rows == (Numbers{0, 0, 1, 2, 1}));
    BOOST_TEST(lines.starts == (Numbers{0, 3, 3, 5}));
    BOOST_TEST(lines.vocabulary.word(2) == "bad");
    check_contains(lines.summary, {"text:1: warning: no other line has this label", "3 lines, 2 classes and 5 words"});
  }
}

BOOST_AUTO_TEST_CASE(a_header_is_skipped) {
  const LabelledLines lines = read_labelled_lines(file("Label,Some text\nb,one\na,two\n"));
  BOOST_TEST(lines.labels == (Numbers{1, 0}));
  check_contains(lines.summary, {"2 words", "from 0 on: a, b\n"});
}

BOOST_AUTO_TEST_CASE(a_given_vocabulary_is_asked_as_written_and_then_in_lower_case) {
  const Vocabulary known(Strings{"us", "US", "film"});
  const LabelledLines lines = read_labelled_lines(file("a\tUS Us FILM noir\nb\tzzz"), known);
  BOOST_TEST(lines.rows == (Numbers{1, 0, 2}));
  BOOST_TEST(lines.unknown_words == 2);
  check_contains(lines.summary, {"5 words, of which 2 are unknown"});
  check_error([&] { read_labelled_lines(file("a\tx\nb\ty"), known); }, {"all of its 2 words are unknown"});
}

BOOST_AUTO_TEST_CASE(a_giant_line_is_one_example) {
  std::string text = "a\t";
  for (int i = 0; i < 100'000; ++i) text += "word ";
  BOOST_TEST(read_labelled_lines(file(text + "\nb\tend")).starts == (Numbers{0, 100'000, 100'001}));
}

BOOST_AUTO_TEST_CASE(lines_without_one_label_are_refused) {
  std::string unlabelled;
  for (int i = 0; i < 12; ++i) unlabelled += "word" + std::to_string(i) + " and more\n";
  for (const auto& [content, error] : std::map<std::string, std::string>{
           {"a\tone\n\nno label here\n", "text:3: expected a label, a tab and a text"},
           {"a\tone\n\tno label\n", "text:2: the label is empty"},
           {"a one\nb\n", "text:2: expected a label, a space and a text"},
           {"__label__a one\nb two\n", "text:2: expected __label__"},
           {"__label__a __label__b one\n", "text:1: it has several labels"},
           {"a\tone\n\xE9\ttwo\n", "text:2: the label is not UTF-8"},
           {"a\tone\n" + std::string(300, 'x') + "\ttwo\n", "text:2: a label has at most 256 bytes"},
           {"a\tone\n" + std::string(5000, ' ') + "two\n", "text:2: expected a label"},
           {"a\tone\n\x1b[1mb\ttwo\n", "text:2: the label has a control character"},
           {"a\tone\na\ttwo\n", "the same label"},
           {"a\t\nb\t\n", "no words"},
           {"\n\n", "no lines"},
           {unlabelled, "12 lines have 12 different labels"}}) {
    const std::string path = file(content);
    check_error([&] { read_labelled_lines(path); }, {error});
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::testing
