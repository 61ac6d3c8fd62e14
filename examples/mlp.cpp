// A 784-512-256-10 classifier for Fashion-MNIST. Copy it, change the model, and you have every flag of `tensact train`.
#include <tensact/tensact.hpp>

namespace ta = tensact;

int main(int argc, char** argv) {
  return ta::Job{"mlp"}.main(argc, argv, [](ta::Trainer& t) {
    auto [images, labels] = t.input(ta::idx_dataset(t.data_path()));
    auto hidden = ta::relu(ta::dense(images, 512, "dense0"));
    hidden = ta::relu(ta::dense(hidden, 256, "dense1"));
    auto logits = ta::dense(hidden, 10, "dense2");
    t.metric("accuracy", ta::accuracy(logits, labels));
    t.minimize(ta::mean(ta::softmax_cross_entropy(logits, labels)), ta::Adam{1e-3});
  });
}
