__attribute__((reqd_work_group_size(64, 1, 1))) kernel void exact(global float* values) {
  volatile local float tile[64];
  tile[__builtin_amdgcn_workitem_id_x()] = 1;
  *values = tile[0];
}
