#include <cmath>
#include <numeric>
#include <tensact/formats/tables.hpp>

#include "formats/npy.hpp"
#include "formats/stored_table.hpp"
#include "tests/formats/samples.hpp"

using namespace tensact;
using namespace tensact::detail;
using namespace tensact::testing;

namespace {

/// What make_table_fixtures.py saves.
template <class T>
Tensor counting_from(int first) {
  std::vector<T> values(24);
  std::iota(values.begin(), values.end(), static_cast<T>(first));
  return Tensor({4, 3, 2}, values);
}

std::filesystem::path sample(const std::string& name) { return fixture("arrays/" + name + ".npy"); }

void check_holds(const std::filesystem::path& path, const Tensor& expected, const std::string& tensor = {}) {
  const Attributes variable = describe_for_shards(path, tensor);
  BOOST_CHECK(variable.dtype("dtype") == expected.dtype() && variable.shape("shape") == expected.shape());
  const std::int64_t rows = expected.shape()[0];
  for (const auto& [first, count] :
       {std::pair<std::int64_t, std::int64_t>{0, rows}, {1, rows - 1}, {0, 1}, {rows, 0}}) {
    BOOST_TEST(identical(read_initial_rows(variable, first, count), expected.rows(first, count)), path);
  }
}

std::string npy_file(const std::string& dict, std::string_view elements = {}) {
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(dict.size()) + '\0' + dict + std::string(elements);
}

template <class T>
std::string bytes_in(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

struct ArraysFixture : ScratchDirectory {
  std::filesystem::path file(const std::string& content) const {
    recreate_file(path() / "file", content);
    return path() / "file";
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(raw_arrays, ArraysFixture)

BOOST_AUTO_TEST_CASE(numpys_types_versions_and_orders_are_read) {
  for (const char* name : {"f2", "f4", "fortran-big-endian-v3"}) check_holds(sample(name), counting_from<float>(-12));
  for (const char* name : {"f8", "big-endian-v2"}) check_holds(sample(name), counting_from<double>(-12));
  for (const char* name : {"i1", "i2", "i4"}) check_holds(sample(name), counting_from<std::int32_t>(-12));
  check_holds(sample("i8"), counting_from<std::int64_t>(-12));
  check_holds(sample("u1"), counting_from<std::uint8_t>(0));
  check_holds(sample("u2"), counting_from<std::int32_t>(0));
  check_holds(sample("u4"), counting_from<std::int64_t>(0));
  std::vector<bool> thirds(24);
  for (std::size_t i = 0; i < 24; i += 3) thirds[i] = true;
  check_holds(sample("b1"), Tensor({4, 3, 2}, thirds));
  BOOST_TEST(identical(read_initial_rows(describe_for_shards(sample("scalar")), 0, 1), Tensor::scalar(2.5F)));
}

BOOST_AUTO_TEST_CASE(every_float16_has_its_value) {
  std::vector<std::uint16_t> all(65'536);
  std::iota(all.begin(), all.end(), 0);
  file(npy_file(R"({"shape":(65536L,),"descr":"<f2","fortran_order":False})", bytes_in(all)));
  const Tensor read = read_initial_rows(describe_for_shards(path() / "file"), 0, 65'536);
  int wrong = 0;
  for (const int bits : all) {
    const int exponent = bits / 1024 % 32;
    const int fraction = bits % 1024;
    double expected = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) expected = fraction == 0 ? INFINITY : NAN;
    const float value = read.values<float>()[bits];
    const bool same = std::isnan(expected) ? std::isnan(value) : std::abs(value) == expected;
    if (!same || std::signbit(value) != (bits >= 32'768)) ++wrong;
  }
  BOOST_TEST(wrong == 0);
}

BOOST_AUTO_TEST_CASE(arrays_longer_than_one_read_keep_their_order) {
  constexpr std::int32_t rows = 100'000;
  std::vector<std::int32_t> by_rows(3 * rows);
  std::iota(by_rows.begin(), by_rows.end(), 0);
  std::vector<std::int32_t> by_columns(3 * rows);
  for (const std::int32_t i : by_rows) by_columns[i % 3 * rows + i / 3] = i;
  const Tensor expected({rows, 3}, by_rows);
  const std::string dict = "{'descr': '<i4', 'fortran_order': True, 'shape': (100000, 3)}";
  check_holds(file(npy_file(dict, bytes_in(by_columns))), expected);
  const std::string content = npy_header_bytes({int32, {rows, 3}}) + bytes_in(by_rows);
  check_holds(file(content), expected);

  const Attributes variable = describe_for_shards(path() / "file");
  for (const std::string& other : {flipped(content, content.size() - 1), replaced(content, "<i4", "<f4")}) {
    file(other);
    check_error<DataLoss>([&] { read_initial_rows(variable, 0, 1); }, {"has changed"});
  }
}

BOOST_AUTO_TEST_CASE(a_header_is_written_as_numpy_writes_it) {
  const Shape shape{4, 3, 2};
  const std::map<std::string, Spec> specs{
      {"f4", {float32, shape}}, {"i8", {int64, shape}}, {"b1", {boolean, shape}}, {"scalar", {float32, {}}}};
  for (const auto& [name, spec] : specs) {
    BOOST_TEST(npy_header_bytes(spec) == file_content(sample(name)).substr(0, 128));
    const NpyHeader header = read_npy_header(sample(name));
    BOOST_CHECK(header.spec == spec && !header.fortran_order && header.data_offset == 128);
  }
  check_contains(npy_header_bytes({uint8, {5}}), {"'|u1'", "(5,)"});
  check_error([&] { read_npy_header(sample("f2")); }, {"<f2", "astype(\"float32\")"});
  check_error([&] { read_npy_header(sample("big-endian-v2")); }, {">f8"});
}

BOOST_AUTO_TEST_CASE(a_malformed_npy_file_is_refused_with_the_place) {
  const std::string good = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }";
  const auto with = [&](const std::string& part, const std::string& other) {
    describe_table(file(npy_file(replaced(good, part, other), "xy")));
  };
  check_error([&] { with("|u1", "<c8"); }, {"at byte 25", "\"<c8\" is not one of the supported types"});
  check_error([&] { with("|u1", "|O"); }, {"supported types"});
  check_error([&] { with("'|u1'", "[('a', '<f4')]"); }, {"records"});
  check_error([&] { with("(2,)", "(-2,)"); }, {"expected a size"});
  check_error([&] { with("(2,)", "(4294967296, 4294967296)"); }, {"too many elements"});
  check_error([&] { with("'fortran_order': False, ", ""); }, {"expected the keys"});
  check_error([&] { with("}", ""); }, {"in the .npy header"});
  check_error<DataLoss>([&] { with("(2,)", "(1000000000000000,)"); }, {"cut short"});
  check_error<DataLoss>([&] { with("(2,)", "(1,)"); }, {"end at byte 68, but the file at byte 69"});
  check_error<DataLoss>([&] { with("u1", "b1"); }, {"byte 67 is a boolean"});

  const std::string content = file_content(sample("big-endian-v2"));
  check_error([&] { from_file(file(replaced(content, "Y\x02", "Y\x04"))); }, {"version 4.0"});
  check_error([&] { from_file(file(gzipped(content))); }, {"gunzip"});
  for (std::size_t size = 0; size < content.size(); ++size) {
    check_error<DataLoss>([&] { read_npy_header(file(content.substr(0, size))); }, {"/file: ", "byte"});
  }
}

BOOST_AUTO_TEST_CASE(a_tensor_of_a_safetensors_file_is_chosen_by_name) {
  const Tensor table({2, 3}, {0.5F, -1.0F, 2.0F, 0.25F, 0.0F, -0.125F});
  const std::filesystem::path narrow = fixture("arrays/narrow.safetensors");
  check_holds(fixture("python.safetensors"), table, "dense/kernel");
  check_holds(narrow, table, "half");
  check_holds(narrow, table, "brain");
  check_error([&] { from_file(narrow); }, {"there are 2 tensors", "brain, half"});
  check_error([&] { from_file(narrow, {.tensor = "full"}); }, {"no tensor \"full\"", "brain, half"});

  const std::string json = R"({"only":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})";
  const std::string content = bytes_in(std::vector<std::uint64_t>{json.size()}) + json + "\x07\x09";
  check_holds(file(content), Tensor({2}, std::vector<std::uint8_t>{7, 9}));
  check_error<DataLoss>([&] { from_file(file(content.substr(0, content.size() - 1))); }, {"but the file at byte"});
}

BOOST_AUTO_TEST_SUITE_END()
