install -Dt "$out/bin" model-gpu
install -Dm644 -t "$out/include" model-gpu.h
install -Dm644 -t "$out/lib/model-gpu" rccl.xml
gcc -O2 -Wall -shared -fPIC -pthread queues.c kernels.c metadata.c sizes.c -o "$out/lib/libmodel-gpu.so"
# The host's programs preload this too, so it must need no C library.
gcc -O2 -Wall -shared -fPIC -nostdlib preload.c -o "$out/lib/model-gpu/libmodel-gpu-preload.so"

# properties FILE NAME VALUE...
properties() {
    mkdir -p "${1%/*}"
    printf '%s %s\n' "${@:2}" >"$1"
}

# What the driver would show in /sys/class/kfd/kfd/topology: node 0 is a CPU, and node 1 the GPU.
while read -r target number device units dies engines wave lds memory bus l2 _; do
    top=$out/share/model-gpu/$target
    cpu=$top/nodes/0 gpu=$top/nodes/1
    # Doorbells, watch points and shared virtual memory. Only with the last does the runtime's model
    # mode pin the host's memory, as HIP does for each copy of over 1 MiB.
    capability=$((0x2280 | 1 << 27))
    if [ "$wave" = 64 ]; then
        # The data-centre GPUs correct errors in SRAM, which makes their target `sramecc+`.
        simds=4 waves=8 arrays=1 capability=$((capability | 1 << 26))
    else
        simds=2 waves=16 arrays=2
    fi
    all_arrays=$((dies * engines * arrays))
    properties "$top/system_properties" platform_oem 0 platform_id 0 platform_rev 0
    properties "$cpu/properties" cpu_cores_count 1 simd_count 0 mem_banks_count 1 io_links_count 1
    properties "$gpu/properties" gfx_target_version "$number" vendor_id 4098 device_id $((device)) \
        simd_count $((units * simds)) simd_per_cu $simds num_xcc "$dies" wave_front_size "$wave" \
        max_waves_per_simd $waves array_count $all_arrays simd_arrays_per_engine $arrays \
        cu_per_simd_array $(((units + all_arrays - 1) / all_arrays)) max_slots_scratch_cu 32 \
        lds_size_in_kb "$lds" mem_banks_count 1 caches_count 1 io_links_count 1 location_id 256 \
        drm_render_minor 128 unique_id $((0xa11ce)) num_cp_queues 24 fw_version 1023 \
        max_engine_clk_fcompute 2100 capability $capability
    properties "$cpu/mem_banks/0/properties" heap_type 0 size_in_bytes $((64 << 30)) width 64
    properties "$gpu/mem_banks/0/properties" heap_type 1 size_in_bytes $((memory << 30)) \
        width "$bus" mem_clk_max 1300
    properties "$gpu/caches/0/properties" level 2 size $((l2 << 10)) cache_line_size 128 type 9
    properties "$cpu/io_links/0/properties" type 2 node_from 0 node_to 1 weight 20 flags 1
    properties "$gpu/io_links/0/properties" type 2 node_from 1 node_to 0 weight 20 flags 1
    echo 1 >"$top/generation_id"
    echo 0 >"$cpu/gpu_id"
    echo 2 >"$gpu/gpu_id"
done < <(grep ^gfx gpus.txt)
