// Products whose operands no task has room for.
#include <cmath>
#include <tensact/tensact.hpp>

#include "tests/cli/invoke.hpp"
#include "tests/support/matrices.hpp"

namespace tensact::testing {
namespace {

using Vector = std::vector<double>;

constexpr std::int64_t mebibyte = 1 << 20;
constexpr std::int64_t header_bytes = 128;

/// A float32 matrix that is only ever passed through, row by row.
struct StoredFloats {
  void fill(unsigned seed) const {
    std::ofstream file(path, std::ios::binary);
    file << npy_prefix("<f4", fmt::format("({}, {})", rows, columns));
    std::vector<float> row(columns);
    std::minstd_rand random(seed);
    for (std::int64_t i = 0; i < rows; ++i) {
      for (float& value : row) value = static_cast<float>(random()) / 0x1p30F - 1;
      file.write(reinterpret_cast<const char*>(row.data()), std::ssize(row) * 4);
    }
    BOOST_REQUIRE(file.flush());
  }

  Vector times(const Vector& x, bool transposed = false) const {
    BOOST_REQUIRE(std::cmp_equal(std::filesystem::file_size(path), header_bytes + bytes()));
    std::ifstream file(path, std::ios::binary);
    file.seekg(header_bytes);
    Vector y(transposed ? columns : rows);
    std::vector<float> row(columns);
    for (std::int64_t i = 0; i < rows; ++i) {
      file.read(reinterpret_cast<char*>(row.data()), std::ssize(row) * 4);
      for (std::int64_t j = 0; j < columns; ++j) y[transposed ? j : i] += row[j] * x[transposed ? i : j];
    }
    return y;
  }

  std::int64_t bytes() const { return rows * columns * 4; }

  std::string path;
  std::int64_t rows;
  std::int64_t columns;
};

/// Freivalds' check of c = a b, in float64: c x = a (b x) for a random x of signs. The elements of `c` are about 30,
/// and rounding them moves an element of c x by about 0.001.
void check_product(const StoredFloats& a, const StoredFloats& b, bool transpose_b, const StoredFloats& c) {
  std::mt19937 random(3);
  Vector x(c.columns);
  for (double& sign : x) sign = random() % 2 == 0 ? 1 : -1;
  const Vector wanted = a.times(b.times(x, transpose_b));
  const Vector found = c.times(x);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) wrong += std::abs(found[i] - wanted[i]) < 0.02 ? 0 : 1;
  BOOST_TEST(wrong == 0);
  BOOST_TEST(std::ranges::max(wanted) > 1000);
}

std::int64_t peak_bytes(std::int64_t pid) {
  const std::string status = file_content(fmt::format("/proc/{}/status", pid));
  return std::stoll(status.substr(status.find("VmHWM:") + 6)) * 1024;
}

BOOST_AUTO_TEST_SUITE(large_products)

BOOST_AUTO_TEST_CASE(files_of_four_times_a_hard_limit_on_each_task_are_multiplied) {
  const ScratchDirectory scratch;
  const StoredFloats a{scratch / "a.npy", 8301, 8209};
  const StoredFloats b{scratch / "b.npy", 8195, 8209};
  const StoredFloats c{scratch / "c.npy", 8301, 8195};
  a.fill(1);
  b.fill(2);
  // The kernel's limit counts the stacks of threads in full, although they are hardly touched.
  constexpr std::int64_t limit = 192 * mebibyte;
  BOOST_REQUIRE(a.bytes() + b.bytes() + c.bytes() >= 4 * limit);
  const std::string script = fmt::format(R"(ulimit -s 8192; ulimit -d {}; exec "$0" "$@")", limit / 1024);
  const nlohmann::json report =
      answer_of("sh", {"-c", script, built("tensact"), "matmul", a.path, b.path, "-o", c.path, "--transpose-b",
                       "--workers", "2", "--threads", "1", "--memory", "128M", "--json"})
          .json();
  BOOST_TEST_MESSAGE(report);
  BOOST_TEST(report["peak_bytes"].size() == 3);
  for (const auto& bytes : report["peak_bytes"]) BOOST_TEST(bytes < 128 * mebibyte);
  check_product(a, b, true, c);
}

BOOST_AUTO_TEST_CASE(no_task_holds_a_whole_matrix_of_variables) {
  const ScratchDirectory scratch;
  constexpr std::int64_t size = 8200;
  const LocalCluster cluster({.ps = 4, .workers = 4, .threads = 1});
  Graph graph;
  const auto a = BlockMatrix::variable(graph, "a", float32, {size, size}, Initializer::uniform(-1, 1));
  const auto b = BlockMatrix::variable(graph, "b", float32, {size, size}, Initializer::uniform(-1, 1));
  const auto c = matmul(a, b, {"worker:0", "worker:1", "worker:2", "worker:3"});
  Executor executor(graph, cluster);
  const auto store = [&](const BlockMatrix& matrix, const std::string& name) {
    NpyMatrix file = NpyMatrix::create(scratch / name, float32, matrix.shape());
    executor.run(matrix.write(file));
    file.commit();
    return StoredFloats{scratch / name, size, size};
  };
  const StoredFloats product = store(c, "c.npy");
  check_product(store(a, "a.npy"), store(b, "b.npy"), false, product);
  for (const char* task : {"client", "ps:0", "ps:1", "ps:2", "ps:3", "worker:0", "worker:1", "worker:2", "worker:3"}) {
    BOOST_TEST_MESSAGE(task << ": " << peak_bytes(cluster.pid(task)) / mebibyte << " MiB");
    BOOST_TEST(peak_bytes(cluster.pid(task)) < product.bytes(), task);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::testing
