/* Answers for the parts of a GPU that the HSA runtime's model mode does not reach. */
#include <stdint.h>
#include <sys/mman.h>

/* The model has no clock, and MIOpen rejects a kernel that took no time. */
int hipEventElapsedTime(float *milliseconds, void *start, void *stop) {
  *milliseconds = 1;
  return 0;
}

/* Managed memory. The runtime reserves it only with a newer driver than its model mode claims. */
enum { HSA_ERROR = 0x1000, NO_REGISTER = 1 };

int hsa_amd_vmem_address_reserve(void **start, size_t size, uint64_t wanted, uint64_t flags) {
  if (!(flags & NO_REGISTER)) return HSA_ERROR;
  void *memory = mmap((void *)wanted, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return HSA_ERROR;
  *start = memory;
  return 0;
}

int hsa_amd_vmem_address_reserve_align(void **start, size_t size, uint64_t wanted, uint64_t alignment,
                                       uint64_t flags) {
  return hsa_amd_vmem_address_reserve(start, size, wanted, flags);
}

int hsa_amd_vmem_address_free(void *start, size_t size) { return munmap(start, size) ? HSA_ERROR : 0; }

/* Else the model mode would abort. */
int hsa_amd_svm_attributes_get(void *start, size_t size, void *attributes, size_t count) { return HSA_ERROR; }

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
