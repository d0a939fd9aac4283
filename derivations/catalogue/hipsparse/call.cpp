#include <hipsparse/hipsparse.h>

#include "call.h"

int main() {
  hipsparseHandle_t handle;
  OK(hipsparseCreate(&handle));
  LAUNCH(hipsparseXcoo2csr(handle, on_gpu<int>(), 64, 32, on_gpu<int>(), HIPSPARSE_INDEX_BASE_ZERO));
}
