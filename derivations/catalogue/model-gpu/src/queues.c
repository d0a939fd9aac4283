/* A GPU for the HSA runtime's model mode. It retires the packets of each queue, and runs none. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels.h"

#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)

enum { INVALID = 1, DISPATCH = 2, BARRIER_AND = 3 };
struct signal { int64_t kind, value, event[2], start_time, end_time; };

/* The HSA specification's 64-byte packet. */
struct packet {
  union {
    struct { uint8_t type, rest_of_header[7]; struct signal *awaited[5]; };
    struct launch launch;
  };
  uint64_t reserved;
  struct signal *completion;
};

_Static_assert(sizeof(struct packet) == 64, "a packet has 64 bytes");

struct queue_info {
  struct packet *ring;
  uint64_t *write_index, *read_index, *doorbell;
  uint32_t bytes, type;
};

struct queue {
  struct queue_info info;
  pthread_t thread;
  bool stop;
};

static bool is_ready(struct packet *packet) {
  uint8_t type = LOAD(&packet->type);
  for (int i = 0; type == BARRIER_AND && i < 5; i++)
    if (packet->awaited[i] && LOAD(&packet->awaited[i]->value)) return false;
  return type != INVALID;
}

static void *serve(void *argument) {
  struct queue *queue = argument;
  const struct queue_info *info = &queue->info;
  for (unsigned pause = 0; !LOAD(&queue->stop);) {
    uint64_t index = LOAD(info->read_index);
    struct packet *packet = &info->ring[index % (info->bytes / sizeof *packet)];
    if (index >= LOAD(info->write_index) || !is_ready(packet)) {
      usleep(pause += pause < 1000 ? 10 : 0);
      continue;
    }
    pause = 0;
    if (packet->type == DISPATCH) record_launch(&packet->launch);
    struct signal *completion = packet->completion;
    STORE(&packet->type, INVALID);
    STORE(info->read_index, index + 1);
    if (!completion) continue;
    /* The runtime complains of a time that is 0. */
    completion->start_time = completion->end_time = 1;
    __atomic_sub_fetch(&completion->value, 1, __ATOMIC_SEQ_CST);
  }
  return NULL;
}

static struct queue *register_queue(void *model, const struct queue_info *info) {
  struct queue *queue = calloc(1, sizeof *queue);
  queue->info = *info;
  if (pthread_create(&queue->thread, NULL, serve, queue)) abort();
  return queue;
}

static void destroy_queue(void *model, struct queue *queue) {
  STORE(&queue->stop, true);
  pthread_join(queue->thread, NULL);
  free(queue);
}

static void *create(void) {
  static char model;
  return &model;
}

static void ignore(void) {}

/* Version 0.4 of the interface in the runtime's hsakmtmodeliface.h. */
const void *get_hsakmt_model_functions(void) {
  static const struct {
    uint32_t major, minor;
    void *create, *destroy, *set_global_aperture, *alloced_memory, *freed_memory;
    void *set_notify_event, *set_wait_event, *register_queue, *set_set_event, *destroy_queue;
  } functions = {
      0, 4, create, ignore, set_aperture, add_memory, remove_memory,
      ignore, ignore, register_queue, ignore, destroy_queue,
  };
  return &functions;
}
