#include <rocsparse/rocsparse.h>

#include "call.h"

int main() {
  rocsparse_handle handle;
  OK(rocsparse_create_handle(&handle));
  LAUNCH(rocsparse_coo2csr(handle, on_gpu<int>(), 64, 32, on_gpu<int>(), rocsparse_index_base_zero));
}
