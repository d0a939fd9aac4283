#ifndef MODEL_GPU_H
#define MODEL_GPU_H
#ifdef __cplusplus
extern "C" {
#endif

/* How many kernels this process has launched on the model. Synchronise the device first.
   The runtime's own kernels, which copy and fill memory, do not count. */
unsigned long model_gpu_launches(void);

#ifdef __cplusplus
}
#endif
#endif
