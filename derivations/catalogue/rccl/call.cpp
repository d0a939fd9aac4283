#include <rccl/rccl.h>

#include "call.h"

int main() {
  ncclUniqueId id;
  ncclComm_t group;
  ncclRedOp_t scaled_sum;
  float scale = 2;
  OK(ncclGetUniqueId(&id));
  OK(ncclCommInitRank(&group, 1, id, 0));
  // In a group of one, a plain sum is only a copy.
  OK(ncclRedOpCreatePreMulSum(&scaled_sum, &scale, ncclFloat, ncclScalarHostImmediate, group));
  LAUNCH(ncclAllReduce(on_gpu(), on_gpu(), 1024, ncclFloat, scaled_sum, group, nullptr));
  OK(ncclCommDestroy(group));
}
