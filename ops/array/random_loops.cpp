// This file is compiled once per instruction set. Its loops have fixed lengths and no branches, so they vectorize.
#include "ops/array/random_loops.hpp"

namespace tensact::detail::TENSACT_ISA {
namespace {

using Word = std::uint32_t;

Word low_word(std::uint64_t number) { return static_cast<Word>(number); }
Word high_word(std::uint64_t number) { return static_cast<Word>(number >> 32U); }

void philox(std::uint64_t key, std::uint64_t draw, std::uint64_t batch, Word* __restrict words) {
  constexpr int rounds = 10;
  Word state[4][batch_blocks];  // NOLINT(*-c-arrays): this file must not use std::array.
  const std::uint64_t first_block = batch * batch_blocks;
  for (int i = 0; i < batch_blocks; ++i) {
    state[0][i] = low_word(first_block) + static_cast<Word>(i);
    state[1][i] = high_word(first_block);
    state[2][i] = low_word(draw);
    state[3][i] = high_word(draw);
  }
  for (Word round = 0; round < rounds; ++round) {
    const Word key0 = low_word(key) + round * 0x9E3779B9U;
    const Word key1 = high_word(key) + round * 0xBB67AE85U;
    for (int i = 0; i < batch_blocks; ++i) {
      const std::uint64_t product0 = std::uint64_t{0xD2511F53U} * state[0][i];
      const std::uint64_t product2 = std::uint64_t{0xCD9E8D57U} * state[2][i];
      state[0][i] = high_word(product2) ^ state[1][i] ^ key0;
      state[1][i] = low_word(product2);
      state[2][i] = high_word(product0) ^ state[3][i] ^ key1;
      state[3][i] = low_word(product0);
    }
  }
  for (std::int64_t i = 0; i < batch_blocks; ++i) {
    words[4 * i] = state[0][i];
    words[4 * i + 1] = state[1][i];
    words[4 * i + 2] = state[2][i];
    words[4 * i + 3] = state[3][i];
  }
}

/// The top 24 bits, as a number in [0, 1).
float fraction(Word word) { return static_cast<float>(static_cast<std::int32_t>(word >> 8U)) * 0x1p-24F; }

void uniform(const Word* __restrict words, float low, float width, float top, float* __restrict numbers) {
  for (int i = 0; i < batch_words; ++i) {
    const float number = low + width * fraction(words[i]);
    numbers[i] = number < top ? number : top;
  }
}

/// For a positive x = 2^e m, with m within a factor of sqrt(2) of 1: e log(2) + 2 atanh((m - 1) / (m + 1)).
float logarithm(float x) {
  constexpr std::int32_t root_half_bits = 0x3F3504F3;
  constexpr int mantissa_bits = 23;
  const auto bits = __builtin_bit_cast(std::int32_t, x);
  const std::int32_t exponent = (bits - root_half_bits) >> mantissa_bits;
  const auto m = __builtin_bit_cast(float, bits - (exponent << mantissa_bits));
  const float s = (m - 1) / (m + 1);
  const float z = s * s;
  const float series = 1 + z * (1.F / 3 + z * (1.F / 5 + z * (1.F / 7 + z * (1.F / 9))));
  return static_cast<float>(exponent) * static_cast<float>(__builtin_log(2.0)) + 2 * s * series;
}

/// The angle is drawn within an eighth of a turn of 0, where short series are exact enough. Two spare bits then mirror
/// it into one of the four quarters of the circle.
void normal(const Word* __restrict words, float mean, float deviation, float* __restrict numbers) {
  for (int i = 0; i < batch_words; i += 2) {
    const float u = (static_cast<float>(static_cast<std::int32_t>(words[i] >> 1U)) + 0.5F) * 0x1p-31F;
    const Word turn = words[i + 1];
    const float radius =
        deviation * __builtin_sqrtf(-2 * logarithm(u)) * static_cast<float>(static_cast<std::int32_t>(turn & 2U) - 1);
    const float angle = (fraction(turn) - 0.5F) * static_cast<float>(__builtin_acos(0.0));
    const float z = angle * angle;
    const float sine = angle * (1 - z * (1.F / 6 - z * (1.F / 120 - z * (1.F / 5040 - z * (1.F / 362880)))));
    const float cosine = 1 - z * (1.F / 2 - z * (1.F / 24 - z * (1.F / 720 - z * (1.F / 40320))));
    const auto swap = static_cast<float>(static_cast<std::int32_t>(turn & 1U));
    numbers[i] = mean + radius * (swap * sine + (1 - swap) * cosine);
    numbers[i + 1] = mean + radius * (swap * cosine + (1 - swap) * sine);
  }
}

}  // namespace

const RandomLoops random_loops{.words = philox, .uniform = uniform, .normal = normal};

}  // namespace tensact::detail::TENSACT_ISA
