// How the columns of a user's table become a model's features, and its labels become classes. docs/data.md has the
// rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tensact/ops/tensor.hpp>
#include <vector>

namespace tensact {

/// The other mark may group thousands.
enum class DecimalMark : std::uint8_t { point, comma };

struct MappedColumn {
  enum class Kind : std::uint8_t {
    /// One feature: (x - mean) / scale. It is 0 for an empty cell, and always if `scale` is 0.
    number,
    /// One feature for each category, of which the cell's is 1. All are 0 for an empty cell or an unknown category.
    category,
    /// No feature. `categories` are the names of the classes.
    label,
    /// No feature.
    ignored,
  };

  /// Empty in an array, or in a file without a header.
  std::string name;
  Kind kind = Kind::number;
  double mean = 0;
  double scale = 1;
  std::vector<std::string> categories;
  /// Of a number: the mark that the training file had, if that showed one. It decides what 1.500 and 1,500 mean.
  std::optional<DecimalMark> decimal{};
  /// Of categories and classes: they are compared as written, so 2.1 is not 2.10, and NA may be one. Otherwise numbers
  /// are compared by value.
  bool as_written = false;

  bool is_input() const { return kind == Kind::number || kind == Kind::category; }
  bool operator==(const MappedColumn&) const = default;
};

/// Rows as a model takes them.
struct EncodedRows {
  /// float32[rows, features].
  Tensor features;
  /// int64[rows], if the rows came with the label. It is -1 where that is empty, or is none of the classes.
  Tensor labels;
};

/// Immutable, and cheap to copy. Threads may share one.
class Mapping {
 public:
  static constexpr std::size_t max_columns = std::size_t{1} << 17;

  /// The columns of the table that was trained on, in its order. One is the label, and at least one is an input.
  /// `separator` parted its cells, if it was text.
  explicit Mapping(std::vector<MappedColumn> columns, std::optional<char> separator = {});
  /// Throws `InvalidArgument`, with the place in the text, unless it is what `text` writes, in version 1 or 2.
  static Mapping from_text(std::string_view text);
  /// One JSON object, in the lowest version that holds it. It reads back exactly.
  std::string text() const;

  const std::vector<MappedColumn>& columns() const;
  std::optional<char> separator() const;
  const MappedColumn& label() const;
  /// The name of each class id.
  const std::vector<std::string>& classes() const { return label().categories; }
  /// How many features a row becomes.
  std::int64_t features() const;

  /// Rows of UTF-8 cells, one row after the other, under the rules for a file with `names` as its header. If all names
  /// are empty, the columns are matched by position. A blank row counts. What `MappedReader::notes` would say is added
  /// to `notes`.
  EncodedRows encode(std::span<const std::string> names, std::span<const std::string> cells,
                     std::vector<std::string>* notes = nullptr) const;
  /// The same where some cells are numbers already, as in a data frame. `numbers` is empty, or has an entry for each
  /// cell, which stands for it if it has no text. NaN is an empty cell.
  EncodedRows encode(std::span<const std::string> names, std::span<const std::string> cells,
                     std::span<const double> numbers, std::vector<std::string>* notes) const;
  /// The same for numbers of any type, with the rows along the first axis. NaN is an empty cell.
  EncodedRows encode(const Tensor& rows, std::vector<std::string>* notes = nullptr) const;

 private:
  struct Body;
  std::shared_ptr<const Body> body_;
};

/// What a file of text does not always tell about itself. Each field is a flag of jobs and of `predict`.
struct ReadOptions {
  /// `--header` or `--no-header`: whether the table's first row names its columns.
  std::optional<bool> header{};
  /// `--encoding`: a name that `iconv -l` lists, for a file that is not UTF-8 and has no byte order mark.
  std::string encoding{};
  /// `--decimal`: the mark of every number.
  std::optional<DecimalMark> decimal{};
};

/// Reads a file through a mapping, in order and in bounded memory: CSV, TSV, .npy, .npz or IDX, plain or gzipped. Of an
/// IDX folder, or an .npz with a test split, it reads that split.
///
/// Columns are matched by name, in any order, or by position if either side has no names. The label is optional, and
/// further named columns are passed over. Every row gives one example, also if its cells are empty.
class MappedReader {
 public:
  /// Checks the whole file, so that a bad row is an error before any is read.
  MappedReader(const std::filesystem::path& path, const Mapping& mapping, const ReadOptions& options = {});
  MappedReader(const MappedReader&) = delete;
  MappedReader& operator=(const MappedReader&) = delete;
  ~MappedReader();

  std::int64_t rows() const;
  bool has_labels() const;
  /// The next rows: at least one and at most `max_rows`. None at the end.
  std::optional<EncodedRows> next(std::int64_t max_rows);
  /// Lines for the user about the rows so far, such as how many cells were empty or held an unknown category.
  std::vector<std::string> notes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

enum class Objective : std::uint8_t {
  /// The label is classes. One that looks like a quantity is refused.
  automatic,
  /// Each value of the label is a class, whatever it looks like.
  classify,
};

/// How to learn a mapping from a file. Each field is a job's flag.
struct TableOptions {
  /// `--label`: a column's name, in any letter case, or its position from 0, or from -1 at the end. For arrays also the
  /// name of one in the .npz, or the path of a .npy file.
  std::string label;
  /// `--test-share`: how much of each class is held out, from 0 to 0.9. It is 0.2 unless the data has a test split.
  std::optional<double> test_share;
  /// `--ignore`: columns to leave out.
  std::vector<std::string> ignore;
  /// `--categorical`: columns in which each value is a category as it is written, though it looks like a number or NA.
  std::vector<std::string> categorical;
  /// These three are as in `ReadOptions`.
  std::optional<bool> header{};
  std::string encoding{};
  std::optional<DecimalMark> decimal{};
  /// `--objective`.
  Objective objective = Objective::automatic;
};

}  // namespace tensact
