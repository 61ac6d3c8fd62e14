// Measuring replicated training. Its tasks are this same command line, started again by `train`.
#pragma once

#include <functional>
#include <tensact/coordinator/training.hpp>

#include "workloads.hpp"

namespace tensact::bench {

TrainingOptions training_options(const Flags& flags);

/// A model whose gradients are its variables, scaled. It has no input, and batches without end.
Model null_model(Graph& graph);

/// Trains until `options.on_step` returns false, and returns what `figures` then gives. Both run in the chief.
Metrics measure_in_chief(Model model, const TrainingOptions& options, const std::function<Metrics()>& figures);

/// Feeds a sampler with the steps of `model` on the cluster that the flags describe, and returns `summary` of it.
/// Without `sync`, a step is as many commits as there are workers, which is what each worker sees.
Result sample_training(const Model& model, const Flags& flags, Sampler sampler,
                       const std::function<Result(const Sampler&)>& summary);

}  // namespace tensact::bench
