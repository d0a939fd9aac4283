#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>

#include <iostream>

int main() {
  auto ones = at::ones({3, 3});
  std::cout << ones.mm(ones).sum().item<float>();
}
