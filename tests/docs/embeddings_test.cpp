// The code of docs/embeddings.md and docs/tables.md, and what those pages say of it.
#include <tensact/tensact.hpp>

#include "tests/support/checks.hpp"

namespace ta = tensact;

BOOST_AUTO_TEST_CASE(a_step_touches_only_the_rows_that_were_looked_up) {
  ta::Graph g;
  auto ids = g.placeholder("ids", ta::int64, {ta::unknown});
  auto table = g.variable("words", ta::float32, {30'000, 30}, ta::Initializer::uniform(-0.05, 0.05));
  auto loss = ta::mean(ta::square(ta::embedding_lookup(table, ids) - 1));

  auto grads = ta::gradients(loss, {table});               // sparse
  auto counts = ta::histogram(grads[0], 21, -0.1, 0.1);    // does not make it dense
  auto clipped = ta::clip_by_global_norm(grads, 1).grads;  // still sparse
  auto step = ta::Adam(1e-3).apply(clipped, {table});

  BOOST_CHECK(ta::is_sparse(clipped[0]));
  ta::Executor executor(g);
  const ta::Tensor before = executor.run(table).copy();
  const ta::Tensor counted = executor.run({counts, step}, {{ids, ta::Tensor({2}, ta::Integers{7, 29'999})}})[0];
  BOOST_CHECK_EQUAL(counted.values<std::int64_t>()[10], 29'998 * 30);
  BOOST_CHECK_EQUAL(executor.run(ta::sum(ta::cast(table > g.constant(before), ta::int64))).item(), 2 * 30);
}

BOOST_AUTO_TEST_CASE(bags_from_a_growing_table) {
  ta::Graph g;
  auto users = g.growing_table("users", ta::float32, {16}, ta::Initializer::normal(0, 0.1));
  auto ids = g.constant(ta::Tensor({3}, ta::Integers{-5, 8'000'000'000, 42}));
  auto lengths = g.constant(ta::Tensor({3}, ta::Integers{2, 0, 1}));
  auto means = ta::embedding_bag(users, ids, lengths);  // [3, 16]; the second row is zero

  const ta::Tensor result = ta::Executor(g).run(means);
  BOOST_CHECK(result.shape() == ta::Shape({3, 16}));
  BOOST_CHECK_EQUAL(std::ranges::count(result.values<float>(), 0), 16);
}

BOOST_FIXTURE_TEST_CASE(a_table_from_a_file, ta::testing::ScratchDirectory) {
  const std::filesystem::path file = path() / "vectors.txt";
  ta::testing::set_file_content(file, "the 1 2\ncat 3 4\n");
  ta::Graph g;
  auto table = g.variable("words", ta::from_file(file), {.trainable = false});
  const ta::Vocabulary words = ta::read_vocabulary(file);
  auto cat = ta::embedding_lookup(table, g.constant(ta::Tensor::scalar(words.find("cat").value_or(0))));

  BOOST_CHECK_EQUAL(ta::Executor(g).run(cat).values<float>()[1], 4);
}
