#include "formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "formats/json.hpp"
#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are stored as they lie in memory");

constexpr std::size_t prefix_bytes = sizeof(std::uint64_t);
/// The format's own limit.
constexpr std::uint64_t max_json_bytes = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::size_t own_type_count = static_cast<std::size_t>(uint8) + 1;

using Arrays = std::map<std::string, RawArray>;

std::string entry_text(const Spec& spec, std::uint64_t begin) {
  return json_object({{"dtype", json_string(stored_types()[static_cast<std::size_t>(spec.dtype)].safetensors_name)},
                      {"shape", json_shape(spec.shape)},
                      {"data_offsets", json_list({std::to_string(begin), std::to_string(begin + bytes_of(spec))})}});
}

std::string header_text(const JsonMembers& entries) {
  std::string json = json_object(entries);
  while (json.size() % prefix_bytes != 0) json += ' ';
  if (json.size() > max_json_bytes) fail("{} tensors don't fit in the header of one safetensors file", entries.size());
  const auto prefix = std::bit_cast<std::array<char, prefix_bytes>>(std::uint64_t{json.size()});
  return std::string(prefix.begin(), prefix.end()) + json;
}

RawArray parse_entry(const JsonValue& entry, std::uint64_t header_bytes, std::span<const StoredType> types) {
  const JsonValue dtype = entry.at("dtype");
  const auto type = std::ranges::find(types, dtype.text(), &StoredType::safetensors_name);
  if (type == types.end()) {
    std::string names;
    for (const StoredType& known : types) {
      names += fmt::format("{}{}", names.empty() ? "" : ", ", known.safetensors_name);
    }
    dtype.refuse(fmt::format("{:.20} is not one of the supported types: {}", dtype.text(), names));
  }
  RawArray array{&*type, entry.at("shape").shape()};
  const std::vector<JsonValue> range = entry.at("data_offsets").items();
  if (range.size() != 2 || std::cmp_not_equal(range[1].count() - range[0].count(), array.bytes())) {
    entry.refuse(fmt::format("{}{} needs two data_offsets that are {} bytes apart", dtype.text(),
                             to_string(array.shape), array.bytes()));
  }
  array.offset = header_bytes + static_cast<std::uint64_t>(range[0].count());
  return array;
}

void check_tensors_fill_file(const File& file, const Arrays& arrays, std::uint64_t header_bytes) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  for (const auto& [name, array] : arrays) ranges.emplace_back(array.offset, array.bytes());
  std::ranges::sort(ranges);
  std::uint64_t end = header_bytes;
  for (const auto& [offset, bytes] : ranges) {
    if (offset != end) {
      fail<DataLoss>("{}: the tensors {} at byte {}", file.path().string(), offset < end ? "overlap" : "leave a gap",
                     std::min(offset, end));
    }
    end += bytes;
  }
  if (end != file.size()) {
    fail<DataLoss>("{}: the tensors end at byte {}, but the file at byte {}", file.path().string(), end, file.size());
  }
}

Arrays parse_arrays(const File& file, std::string_view header, std::span<const StoredType> types) {
  Arrays arrays;
  try {
    for (const auto& [name, entry] : JsonValue::parse(header.substr(prefix_bytes)).members()) {
      if (name != metadata_key) arrays.emplace(name, parse_entry(entry, header.size(), types));
    }
  } catch (const InvalidArgument& error) {
    fail("{}: in the safetensors header: {}", file.path().string(), error.what());
  }
  check_tensors_fill_file(file, arrays, header.size());
  return arrays;
}

}  // namespace

std::uint64_t bytes_of(const Spec& spec) {
  return static_cast<std::uint64_t>(spec.shape.elements()) * size_of(spec.dtype);
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, const std::map<std::string, Spec>& tensors)
    : file_(path, Durability::synced) {
  for (const auto& [name, spec] : tensors) {
    if (name == metadata_key) fail("{}: safetensors reserves the name {}", path.string(), name);
    order_.push_back(name);
  }
  std::ranges::stable_sort(order_, std::greater{}, [&](const auto& name) { return size_of(tensors.at(name).dtype); });
  JsonMembers entries;
  for (const std::string& name : order_) {
    entries.emplace_back(name, entry_text(tensors.at(name), data_bytes_));
    data_bytes_ += bytes_of(tensors.at(name));
  }
  header_ = header_text(entries);
  file_.write(std::as_bytes(std::span(header_)));
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  file_.write(bytes);
  written_ += bytes.size();
}

std::uint64_t SafetensorsWriter::commit() {
  if (written_ != data_bytes_) fail("the tensors have {} bytes, but {} were written", data_bytes_, written_);
  file_.commit();
  return header_.size() + data_bytes_;
}

std::string read_safetensors_header(const File& file) {
  std::uint64_t json_bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&json_bytes, 1)));
  if (json_bytes > max_json_bytes) {
    fail("{}: not a safetensors file: bytes 0 to 7 give a header of {} bytes, and the limit is {}",
         file.path().string(), json_bytes, max_json_bytes);
  }
  if (prefix_bytes + json_bytes > file.size()) {
    fail<DataLoss>("{}: ends at byte {}, inside the header; is the file cut short?", file.path().string(), file.size());
  }
  std::string header(prefix_bytes + json_bytes, '\0');
  file.read(0, std::as_writable_bytes(std::span(header)));
  return header;
}

SafetensorsIndex parse_safetensors_header(const File& file, std::string_view header) {
  SafetensorsIndex index;
  for (const auto& [name, array] : parse_arrays(file, header, stored_types().first(own_type_count))) {
    index.emplace(name, TensorLocation{array.spec(), array.offset});
  }
  return index;
}

Arrays locate_safetensors_arrays(const File& file) {
  return parse_arrays(file, read_safetensors_header(file), stored_types());
}

void check_elements(const File& file, std::uint64_t offset, DType dtype, std::span<const std::byte> bytes) {
  if (dtype != boolean) return;
  const auto bad = std::ranges::find_if(bytes, [](std::byte byte) { return byte > std::byte{1}; });
  if (bad != bytes.end()) {
    fail<DataLoss>("{}: byte {} is a boolean, but neither 0 nor 1", file.path().string(),
                   offset + static_cast<std::uint64_t>(bad - bytes.begin()));
  }
}

std::map<std::string, Tensor> read_safetensors(const std::filesystem::path& path) {
  const File file = File::open(path);
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, location] : parse_safetensors_header(file, read_safetensors_header(file))) {
    Tensor tensor(location.spec.dtype, location.spec.shape);
    file.read(location.offset, tensor.mutable_bytes());
    check_elements(file, location.offset, tensor.dtype(), tensor.bytes());
    tensors.emplace(name, std::move(tensor));
  }
  return tensors;
}

}  // namespace tensact::detail
