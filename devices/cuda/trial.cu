// Shows whether nvcc works here at all. It refuses a host compiler that is too new, and the headers of CUDA 12.8 and
// 12.9 clash with the <math.h> of glibc 2.41.
#include <cmath>

__global__ void trial(float* x) { *x = std::sqrt(*x); }
