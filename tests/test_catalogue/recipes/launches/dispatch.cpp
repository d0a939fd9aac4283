// dispatch CODE-OBJECT THREADS SHARED-BYTES: launch `exact` without HIP, which corrects or refuses
// most bad sizes before the GPU sees them.
#include <fcntl.h>
#include <hsa/hsa.h>

#include <cstdio>
#include <cstdlib>

#define OK(...) \
  if (int status = __VA_ARGS__) return fprintf(stderr, "%#x from %s\n", status, #__VA_ARGS__), 1

static hsa_status_t keep_last(hsa_agent_t agent, void* last) {
  *static_cast<hsa_agent_t*>(last) = agent;
  return HSA_STATUS_SUCCESS;
}

int main(int, char** words) {
  hsa_agent_t gpu;
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  hsa_queue_t* queue;
  hsa_kernel_dispatch_packet_t packet{};
  OK(hsa_init());
  OK(hsa_iterate_agents(keep_last, &gpu));
  OK(hsa_code_object_reader_create_from_file(open(words[1], O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                               &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  OK(hsa_executable_freeze(executable, nullptr));
  OK(hsa_executable_get_symbol_by_name(executable, "exact.kd", &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                    &packet.kernel_object));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, nullptr, nullptr, 0, 0, &queue));
  OK(hsa_signal_create(1, 0, nullptr, &packet.completion_signal));
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH;
  packet.grid_size_x = packet.workgroup_size_x = atoi(words[2]);
  packet.grid_size_y = packet.workgroup_size_y = packet.grid_size_z = packet.workgroup_size_z = 1;
  packet.group_segment_size = atoi(words[3]);
  *static_cast<hsa_kernel_dispatch_packet_t*>(queue->base_address) = packet;
  hsa_queue_store_write_index_screlease(queue, 1);
  hsa_signal_store_screlease(queue->doorbell_signal, 0);
  return hsa_signal_wait_scacquire(packet.completion_signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED);
}
