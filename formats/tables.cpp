// Tables of any format as the first value of a variable, and their description.
#include <xxhash.h>

#include <algorithm>
#include <tensact/formats/tables.hpp>

#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "formats/stored_table.hpp"
#include "formats/vector_survey.hpp"
#include "ops/failure.hpp"

namespace tensact {
namespace detail {
namespace {

using Arrays = std::map<std::string, ForeignTensor>;

constexpr std::size_t words_shown = 5;

Arrays arrays_in(const File& file, TableKind kind) {
  return kind == TableKind::npy ? Arrays{{"", {locate_npy_array(file)}}} : locate_safetensors_arrays(file);
}

/// The entry with that name or, without a name, the only one.
template <class T>
const auto& chosen(const std::filesystem::path& path, const std::map<std::string, T>& arrays, const std::string& name) {
  if (name.empty() && arrays.size() == 1) return *arrays.begin();
  if (const auto found = arrays.find(name); found != arrays.end()) return *found;
  if (arrays.empty()) fail("{}: the file has no tensor", path.string());
  constexpr std::size_t most_listed = 20;
  std::string names;
  for (std::size_t listed = 0; const auto& [other, array] : arrays) {
    if (listed++ < most_listed) names += fmt::format("{}{:.100}", names.empty() ? "" : ", ", other);
  }
  fail("{}: {}; set the option `tensor` to one of {}{}", path.string(),
       name.empty() ? fmt::format("there are {} tensors", arrays.size()) : "there is no tensor " + excerpt(name), names,
       arrays.size() > most_listed ? " and the others that `tensact inspect` lists" : "");
}

const RawArray& chosen_array(const File& file, const Arrays& arrays, const std::string& name) {
  const auto& [found, tensor] = chosen(file.path(), arrays, name);
  return readable_array(file, found, tensor);
}

void require_shard(const std::filesystem::path& index, const std::filesystem::path& shard) {
  if (table_kind(shard) == TableKind::safetensors) return;
  fail("{}: {} lists it, but it is not a safetensors file", shard.string(), index.string());
}

TableInfo::Array checked_array(const File& file, const std::string& name, const ForeignTensor& tensor) {
  if (tensor.array.type == nullptr)
    return {.name = name, .shape = tensor.array.shape, .unreadable_type = tensor.type_name};
  verify_array(file, tensor.array);
  return {name, tensor.array.type->dtype, tensor.array.shape};
}

void describe_shards(const std::filesystem::path& index, TableInfo& info) {
  std::map<std::filesystem::path, std::vector<std::string>> by_shard;
  for (const auto& [name, shard] : read_shard_index(index)) by_shard[shard].push_back(name);
  for (const auto& [shard, names] : by_shard) {
    require_shard(index, shard);
    const File file = File::open(shard);
    const Arrays arrays = locate_safetensors_arrays(file);
    for (const std::string& name : names) {
      if (!arrays.contains(name)) {
        fail<DataLoss>("{}: has no tensor {}, although {} says so", shard.string(), excerpt(name), index.string());
      }
      info.arrays.push_back(checked_array(file, name, arrays.at(name)));
    }
  }
  std::ranges::sort(info.arrays, {}, &TableInfo::Array::name);
}

/// Of the layout and of samples from all over the elements, so that describing an array costs the same at any size.
/// A file's time is no use here, as each machine may have its own copy.
std::int64_t fingerprint_of(const File& file, const RawArray& array) {
  constexpr std::uint64_t samples = 64;
  constexpr std::uint64_t sample_bytes = 16 << 10;
  const std::string layout = fmt::format("{} {} {} {}", array.type->safetensors_name, to_string(array.shape),
                                         array.big_endian, array.fortran_order);
  std::uint64_t hash = XXH3_64bits(layout.data(), layout.size());
  std::vector<std::byte> sample(std::min(sample_bytes, array.bytes()));
  const std::uint64_t last = array.bytes() - sample.size();
  const std::uint64_t step = std::max(sample_bytes, last / (samples - 1));
  for (std::uint64_t at = 0; at < last + step; at += step) {
    file.read(array.offset + std::min(at, last), sample);
    hash = XXH3_64bits_withSeed(sample.data(), sample.size(), hash);
  }
  return static_cast<std::int64_t>(hash);
}

Attributes attributes_of(const VectorSurvey& survey) {
  return {{"dtype", as_attribute(float32)},    {"shape", Integers{survey.rows(), survey.width}},
          {"file_skipped", survey.skipped},    {"file_block_entries", survey.block_entries},
          {"file_offsets", survey.offsets},    {"file_lines", survey.lines},
          {"file_checksums", survey.checksums}};
}

VectorSurvey survey_in(const Attributes& variable) {
  const Shape shape = variable.shape("shape");
  const auto& skipped = variable.get<Integers>("file_skipped");
  return {.width = shape[1],
          .entries = shape[0] + static_cast<std::int64_t>(skipped.size()),
          .skipped = skipped,
          .block_entries = std::max<std::int64_t>(variable.integer("file_block_entries"), 1),
          .offsets = variable.get<Integers>("file_offsets"),
          .lines = variable.get<Integers>("file_lines"),
          .checksums = variable.get<Integers>("file_checksums")};
}

void describe_vectors(const std::filesystem::path& path, TableInfo& info) {
  RepeatedWords repeats;
  const VectorSurvey survey = survey_vectors(path, NumberCheck::values, repeats);
  info.arrays = {{"", float32, {survey.rows(), survey.width}}};
  info.repeated_words = survey.entries - survey.rows();
  VectorReader reader(path, "checking");
  const VectorLayout& layout = reader.layout();
  info.format = layout.announced ? "word2vec-text" : "glove";
  if (layout.binary) info.format = "word2vec-binary";
  while (info.first_words.size() < words_shown && reader.next()) {
    if (!std::ranges::binary_search(survey.skipped, reader.index())) info.first_words.emplace_back(reader.word());
  }
}

}  // namespace

Attributes describe_for_shards(const std::filesystem::path& path, const std::string& tensor) {
  const TableKind kind = table_kind(path);
  if (kind == TableKind::safetensors_index) {
    const auto shards = read_shard_index(path);
    const auto& [name, shard] = chosen(path, shards, tensor);
    require_shard(path, shard);
    return describe_for_shards(shard, name);
  }
  if (kind != TableKind::safetensors && !tensor.empty()) {
    fail("{}: there is no tensor {}: only safetensors files have names", path.string(), excerpt(tensor));
  }
  const File file = File::open(path);
  Attributes attributes;
  if (kind == TableKind::word_vectors) {
    RepeatedWords repeats;
    attributes = attributes_of(survey_vectors(path, NumberCheck::characters, repeats));
    repeats.warn_if_any();
  } else {
    const Arrays arrays = arrays_in(file, kind);
    const RawArray& array = chosen_array(file, arrays, tensor);
    attributes = {{"dtype", as_attribute(array.type->dtype)},
                  {"shape", as_attribute(array.shape)},
                  {"file_tensor", tensor},
                  {"file_fingerprint", fingerprint_of(file, array)}};
  }
  // A shard's task may have another working directory.
  attributes.set("file", std::filesystem::absolute(path).string());
  attributes.set("file_kind", static_cast<std::int64_t>(kind));
  attributes.set("file_bytes", static_cast<std::int64_t>(file.size()));
  return attributes;
}

Tensor read_initial_rows(const Attributes& variable, std::int64_t first_row, std::int64_t rows) {
  const std::filesystem::path path = variable.get<std::string>("file");
  const Shape shape = variable.shape("shape");
  if (shape.rank() > 0 && (first_row < 0 || rows < 0 || rows > shape[0] - first_row)) {
    fail<OutOfRange>("{}: {} rows from row {} are outside shape {}", path.string(), rows, first_row, to_string(shape));
  }
  const File file = File::open(path);
  if (std::cmp_not_equal(file.size(), variable.integer("file_bytes"))) refuse_changed_file(path.native());
  const TableKind kind = table_kind(path);
  if (static_cast<std::int64_t>(kind) != variable.integer("file_kind")) refuse_changed_file(path.native());
  if (kind == TableKind::word_vectors) return read_vector_rows(path, survey_in(variable), first_row, rows);

  const Arrays arrays = arrays_in(file, kind);
  RawArray array = chosen_array(file, arrays, variable.get<std::string>("file_tensor"));
  if (fingerprint_of(file, array) != variable.integer("file_fingerprint")) refuse_changed_file(path.native());
  if (array.shape.rank() > 0) return read_array_rows(file, array, first_row, rows);
  array.shape = {1};
  return read_array_rows(file, array, 0, 1).reshaped({}).copy();
}

}  // namespace detail

Initializer from_file(const std::filesystem::path& path, const FromFileOptions& options) {
  return detail::StoredTable::initializer(detail::describe_for_shards(path, options.tensor));
}

TableInfo describe_table(const std::filesystem::path& path) {
  const detail::TableKind kind = detail::table_kind(path);
  TableInfo info{.gzipped = detail::InputStream(path).is_gzip()};
  if (kind == detail::TableKind::word_vectors) {
    detail::describe_vectors(path, info);
    return info;
  }
  info.format = kind == detail::TableKind::npy ? "npy" : "safetensors";
  if (kind == detail::TableKind::safetensors_index) {
    detail::describe_shards(path, info);
    return info;
  }
  const detail::File file = detail::File::open(path);
  for (const auto& [name, tensor] : detail::arrays_in(file, kind)) {
    info.arrays.push_back(detail::checked_array(file, name, tensor));
  }
  return info;
}

}  // namespace tensact
