// Windows that slide over floating-point images of shape [batch, height, width, channels], with PyTorch's formulas.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <tensact/ops/value.hpp>
#include <utility>

namespace tensact {

/// One number for both directions, or `{height, width}`.
struct Size2d {
  Size2d(std::int64_t both) : height(both), width(both) {}
  Size2d(std::int64_t height, std::int64_t width) : height(height), width(width) {}

  std::int64_t height;
  std::int64_t width;
};

/// The border on each side of an image: one number, `{height, width}`, "valid" for none, or "same" for the least that
/// gives ceil(size / stride) outputs. What "same" can't share evenly goes below and to the right.
struct Padding {
  Padding(std::integral auto both) : size(static_cast<std::int64_t>(both)) {}
  Padding(std::int64_t height, std::int64_t width) : size(height, width) {}
  Padding(std::string rule) : rule(std::move(rule)) {}
  Padding(const char* rule) : rule(rule) {}

  /// The border that is added with the rule "valid".
  Size2d size = 0;
  std::string rule = "valid";
};

struct Conv2dOptions {
  Size2d stride = 1;
  Padding padding = 0;
  /// The distance between the pixels that a window reads.
  Size2d dilation = 1;
  /// Cuts the input and the output channels into this many parts, and connects each part only to its like.
  std::int64_t groups = 1;
};

/// The cross-correlation of `x`, padded with zeros, and a `filter` of shape [height, width, channels / groups,
/// outputs].
Value conv2d(const Value& x, const Value& filter, const Conv2dOptions& options = {}, SourceLine line = {});

struct PoolOptions {
  /// 0 stands for the size of the window.
  Size2d stride = 0;
  /// At most half of the window.
  Padding padding = 0;
  /// Keeps a last window that reaches past the border, if it begins in the image.
  bool ceil_mode = false;
  /// For `avg_pool`: whether the border counts as zeros, rather than not at all.
  bool count_include_pad = true;
};

/// The largest number of each window and channel. NaN wins, and of equals the first gets the gradient.
Value max_pool(const Value& x, Size2d window, const PoolOptions& options = {}, SourceLine line = {});
Value avg_pool(const Value& x, Size2d window, const PoolOptions& options = {}, SourceLine line = {});

}  // namespace tensact
