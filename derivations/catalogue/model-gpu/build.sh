install -Dt "$out/bin" model-gpu
install -Dm644 -t "$out/include" model-gpu.h
install -Dm644 -t "$out/lib/model-gpu" rccl.xml
gcc -O2 -Wall -shared -fPIC -pthread queues.c kernels.c -o "$out/lib/libmodel-gpu.so"
# The host's programs preload this too, so it must need no C library.
gcc -O2 -Wall -shared -fPIC -nostdlib preload.c -o "$out/lib/model-gpu/libmodel-gpu-preload.so"

# properties FILE NAME VALUE...
properties() {
    mkdir -p "${1%/*}"
    printf '%s %s\n' "${@:2}" >"$1"
}

# What the driver would show in /sys/class/kfd/kfd/topology: node 0 is a CPU, and node 1 the GPU.
# The columns are the target, its version, compute units, dies, wave size and waves a SIMD.
while read -r target number units dies wave waves; do
    top=$out/share/model-gpu/$target
    cpu=$top/nodes/0 gpu=$top/nodes/1
    simds=$((wave / 16))
    properties "$top/system_properties" platform_oem 0 platform_id 0 platform_rev 0
    properties "$cpu/properties" cpu_cores_count 1 simd_count 0 mem_banks_count 1 io_links_count 1
    properties "$gpu/properties" gfx_target_version "$number" vendor_id 4098 device_id 1 \
        simd_count $((units * simds)) simd_per_cu $simds num_xcc "$dies" wave_front_size "$wave" \
        max_waves_per_simd "$waves" array_count 4 simd_arrays_per_engine 1 \
        cu_per_simd_array $((units / dies / 4 + 1)) max_slots_scratch_cu 32 lds_size_in_kb 64 \
        mem_banks_count 1 caches_count 1 io_links_count 1 location_id 256 drm_render_minor 128 \
        unique_id $((0xa11ce)) num_cp_queues 24 fw_version 1023 max_engine_clk_fcompute 2100 \
        capability $((0x2280))
    properties "$cpu/mem_banks/0/properties" heap_type 0 size_in_bytes $((64 << 30)) width 64
    properties "$gpu/mem_banks/0/properties" heap_type 1 size_in_bytes $((64 << 30)) width 8192 \
        mem_clk_max 1300
    properties "$gpu/caches/0/properties" level 2 size 4096 cache_line_size 128 type 9
    properties "$cpu/io_links/0/properties" type 2 node_from 0 node_to 1 weight 20 flags 1
    properties "$gpu/io_links/0/properties" type 2 node_from 1 node_to 0 weight 20 flags 1
    echo 1 >"$top/generation_id"
    echo 0 >"$cpu/gpu_id"
    echo 2 >"$gpu/gpu_id"
done <<END
gfx942 90402 304 8 64 8
gfx950 90500 256 8 64 8
gfx1100 110000 96 1 32 16
gfx1101 110001 60 1 32 16
gfx1102 110002 32 1 32 16
gfx1151 110501 40 1 32 16
gfx1200 120000 32 1 32 16
gfx1201 120001 64 1 32 16
END
