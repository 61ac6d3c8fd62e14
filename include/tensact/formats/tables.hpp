// Tables in files: word vectors and plain arrays.
//
// The formats are GloVe, fastText's .vec, word2vec's text and binary, each of them also gzipped, and .npy and
// safetensors. They are recognized by content, whatever the name. A cut or malformed file is an `InvalidArgument` or a
// `DataLoss` that gives the line or the byte. Of a repeated word, only the first entry gets a row, with a warning.
//
// Text is UTF-8, or what its byte order mark says, or else in `encoding`, a name that `iconv -l` lists.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tensact/ops/tensor.hpp>
#include <tensact/ops/variable.hpp>
#include <vector>

namespace tensact {

struct FromFileOptions {
  /// Which tensor of a safetensors file, or of the shards that an index lists. It may be left out if there is only one.
  std::string tensor;
  /// Of word vectors in text.
  std::string encoding;
};

/// For `Graph::variable`. This only describes the file: each shard reads its own rows later, so every task that holds
/// one must find the same file under the same path.
Initializer from_file(const std::filesystem::path& path, const FromFileOptions& options = {});

struct WordVectors {
  std::vector<std::string> words;
  /// float32, with a row for each word.
  Tensor array;
};

WordVectors read_word_vectors(const std::filesystem::path& path, const std::string& encoding = {});

/// Writes word2vec's text format, whole or not at all. `array` is float32, with a row for each word, and reads back
/// exactly. The words must differ, and be UTF-8 without ASCII white space, as other programs can't read those.
void write_word_vectors(const std::filesystem::path& path, const std::vector<std::string>& words, const Tensor& array);

/// Words and their rows. It is a handle: copies refer to the same one, and threads may share it.
class Vocabulary {
 public:
  /// The words get the rows 0, 1, 2 and so on. They must differ.
  explicit Vocabulary(const std::vector<std::string>& words = {});

  std::int64_t size() const;
  /// Compares bytes, so case and accents matter. A word that has no row is counted.
  std::optional<std::int64_t> find(std::string_view word) const;
  /// The same, without counting.
  bool contains(std::string_view word) const;
  /// Valid as long as the vocabulary is. Throws `OutOfRange` if there is no such row.
  std::string_view word(std::int64_t row) const;
  /// How many calls of `find` have found nothing.
  std::int64_t unknown_count() const;

 private:
  friend Vocabulary read_vocabulary(const std::filesystem::path& path, const std::string& encoding);
  struct State;

  std::shared_ptr<State> state_;
};

/// The words of a file of word vectors, with the rows that `from_file` gives them. It does not load the numbers.
Vocabulary read_vocabulary(const std::filesystem::path& path, const std::string& encoding = {});

struct TableInfo {
  struct Array {
    /// Only safetensors has names.
    std::string name;
    /// The type that it is read as.
    DType dtype = float32;
    Shape shape;
    /// If it can't be read, the file's name for its type, such as "F8_E4M3". `dtype` then means nothing.
    std::string unreadable_type;
  };

  /// "glove" (text without a header), "word2vec-text" (also fastText's .vec), "word2vec-binary", "npy" or
  /// "safetensors".
  std::string format;
  bool gzipped = false;
  /// Only safetensors can have other than one.
  std::vector<Array> arrays;
  /// The first few, if the format has words.
  std::vector<std::string> first_words;
  /// Entries that got no row, because their word came earlier.
  std::int64_t repeated_words = 0;
};

/// Describes a file after checking all of it, without holding its numbers.
TableInfo describe_table(const std::filesystem::path& path, const std::string& encoding = {});

}  // namespace tensact
