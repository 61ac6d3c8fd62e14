#include <exception>
#include <iostream>

#include "coordinator/stock_task.hpp"

int main(int argc, char** argv) {
  try {
    tensact::detail::serve_as_stock_task({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "tensact-task: " << error.what() << '\n';
    return 1;
  }
}
