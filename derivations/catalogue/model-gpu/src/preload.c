/* Answers for the parts of a GPU that the HSA runtime's model mode does not reach. */
#include <stdint.h>

/* The model has no clock, and MIOpen rejects a kernel that took no time. */
int hipEventElapsedTime(float *milliseconds, void *start, void *stop) {
  *milliseconds = 1;
  return 0;
}

/* What RCCL asks of ROCm SMI, which would read the host's /sys. */
struct version { uint32_t major, minor, patch; const char *build; };

int rsmi_init(uint64_t flags) { return 0; }

int rsmi_version_get(struct version *version) {
  *version = (struct version){.build = "model"};
  return 0;
}

int rsmi_num_monitor_devices(uint32_t *count) {
  *count = 1;
  return 0;
}

int rsmi_dev_pci_id_get(uint32_t device, uint64_t *id) {
  *id = 0x100; /* 0000:01:00.0, as in the topology. */
  return 0;
}

int rsmi_dev_firmware_version_get(uint32_t device, int block, uint64_t *version) {
  *version = 1023;
  return 0;
}
